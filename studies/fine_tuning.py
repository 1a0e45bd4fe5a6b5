"""From first names to 300 surnames: a network that goes on training, against one that starts afresh."""

import numpy as np
import pandas as pd
from common import NAMES, arguments, markdown, parser, write_report

import seqprob as sp

DATA = f"a folder with names/ ({NAMES}) and surnames/ (from github.com/spro/practical-pytorch)"
LANGUAGES = ("English", "German", "Japanese", "Russian")
SURNAMES = 300  # a tenth of them are for validation


def main() -> None:
    args = arguments(parser("fine_tuning", __doc__, DATA))
    if args.quick:
        names, count = sp.datasets.names()[::20], 40
        targets = {"other names": sp.datasets.names()[1::50]}
        families = {"RNN": sp.RNN(hidden=16, epochs=1), "Transformer": sp.Transformer(8, 1, epochs=1)}
    else:
        names, count = sp.read(args.data / "names" / "train.txt"), SURNAMES
        files = {language: args.data / "surnames" / f"{language}.txt" for language in LANGUAGES}
        targets = {language: sp.read(file, lowercase=True).distinct() for language, file in files.items()}
        families = {
            "RNN": sp.RNN(hidden=128, layers=1, epochs=8),
            "Transformer": sp.Transformer(64, 2, epochs=8),
        }
    starts = {name: model.fit(names) for name, model in families.items()}

    rows = {}
    for language, surnames in targets.items():
        order, held_out = np.random.default_rng(0).permutation(len(surnames)), count // 10
        valid, train = surnames.take(order[:held_out]), surnames.take(order[held_out:count])
        # A surname that is also a first name has been seen by the networks that go on.
        known = set(names)
        test = surnames.take([row for row in order[count:] if surnames[row] not in known])
        vocabulary, tokens = sp.Vocabulary.from_corpus([*names, *surnames]), test.lengths + 1
        options = {"valid": valid, "vocabulary": vocabulary}
        counts = sp.Search(sp.NGram(discount="tuned"), n=[2, 3, 4]).fit(train, **options).log_prob(test)
        for name, model in families.items():
            pair = (type(model)(init=init, epochs=1 if args.quick else None) for init in (None, starts[name]))
            afresh, after = (each.fit(train, **options).log_prob(test) for each in pair)
            gain = (after - afresh).sum() / tokens.sum()
            rows[language, name] = {
                "test_names": len(test),
                "n-gram": -counts.sum() / tokens.sum(),
                "afresh": -afresh.sum() / tokens.sum(),
                "with init": -after.sum() / tokens.sum(),
                "gain": gain,
                "gain_se": np.std(after - afresh - gain * tokens, ddof=1) * len(test) ** 0.5 / tokens.sum(),
            }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["surnames", "model"])
    helps, harms = (int((sign * table["gain"] > 2 * table["gain_se"]).sum()) for sign in (1, -1))
    blocks = [
        f"A network is fitted to {count} surnames, afresh or with `init` set to one that was fitted to "
        f"{len(names):,} first names. By two standard errors, `init` helps in {helps} of {len(table)} cases "
        f"and harms in {harms}. The largest gain is {table['gain'].max():.3f} nats per token.",
        markdown(table),
        "Figures are nats per token on the language's other distinct surnames, in lower case, less those "
        f"that are also first names. Of the {count}, {count // 10} serve early stopping. The networks to "
        f"start from are {' and '.join(f'`{model}`' for model in families.values())}. Each fit to surnames "
        "has default settings and one seed, so errors are over test names alone.",
    ]
    write_report(args.out, "From first names to surnames", blocks, table)


if __name__ == "__main__":
    main()
