import numpy as np
import pytest

import seqprob as sp
from seqprob.compare.default_models import default_lineup
from seqprob.compare.plan import make_plan
from seqprob.models.combining.search import GrowingSearch


def lineup_for(corpus, effort="standard"):
    plan = make_plan(corpus, vocabulary_of=lambda _: sp.Vocabulary.from_corpus(corpus))
    return {row.name: row for row in default_lineup(plan, effort)}


def second_order(count):
    """Each bit is the parity of the two before it, nine times in ten."""
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(count, 12))
    for t in range(2, 12):
        bits[:, t] = bits[:, t - 1] ^ bits[:, t - 2] ^ (rng.random(count) < 0.1)
    return sp.Corpus(["".join(map(str, row)) for row in bits], end=False)


def test_the_quick_study_finds_a_second_order_chain():
    results = sp.compare(second_order(1500), effort="quick", n_jobs=1, folds=1)
    table, entropy = results.table, (2 * np.log(2) - 10 * (0.1 * np.log(0.1) + 0.9 * np.log(0.9))) / 12
    assert table["error"].isna().all()
    assert table["nats_per_token"]["markov"] == pytest.approx(entropy, abs=0.04)
    assert table["tied"]["markov"] and not table["tied"]["markov-1"]
    assert results.fitted["blend"].parameters > results.recommended.parameters
    assert results.recommended_name in ("markov", "loglinear")  # each can be a second-order chain
    assert table["role"][["blend", "frequencies", "markov"]].tolist() == ["blend", "baseline", "model"]


def test_the_standard_study_fits_every_family():
    table = sp.compare(sp.datasets.names()[::250], n_jobs=1, folds=1).table
    families = {
        "empirical",
        "markov",
        "ngram",
        "context-tree",
        "loglinear",
        "hmm",
        "automaton",
        "bayesian-markov",
        "bayesian-hmm",
        "lstm",
        "transformer",
    }
    assert families | {"blend"} <= set(table.index)
    assert table["error"].isna().all()


def test_a_growing_search_goes_on_while_it_gains_and_no_further():
    fitted = GrowingSearch(sp.Markov(), order=range(6)).fit(second_order(1500))
    assert fitted.sweep["order"].tolist() == [0, 1]  # a parity shows nothing one step back
    fitted = GrowingSearch(sp.Markov(), order=range(1, 6)).fit(second_order(1500))
    assert fitted.sweep["order"].tolist() == [1, 2, 3]


def test_the_line_up_suits_the_data():
    assert "markov-by-position" in lineup_for(second_order(50))
    assert "markov-by-position" not in lineup_for(sp.datasets.names())
    words = sp.Corpus([list(range(first, first + 20)) for first in range(0, 1000, 10)])
    assert "outcomes" in lineup_for(words)["bayesian-hmm"].skipped
    assert "1,012 outcomes" in lineup_for(words)["loglinear"].skipped
    assert "long text" in lineup_for(sp.Corpus(["abc" * 500], end=False))["empirical"].skipped


@pytest.mark.parametrize(
    ("corpus", "family"),
    [
        (sp.datasets.dates(30), sp.EncoderDecoder),
        (sp.Corpus(["ab", "ba"] * 15, given=["logo.png"] + ["open it"] * 29), sp.EncoderDecoder),
        (sp.Corpus(["ab", "ba"] * 15, given=[f"open logo{n}.png" for n in range(30)]), sp.EncoderDecoder),
        (sp.datasets.shapes(30), sp.Captioner),
        (sp.datasets.clips(30), sp.Classifier),
        (sp.datasets.clips(30, labels="frame"), sp.Tagger),
        (sp.Corpus(["ab", "ba"] * 15, given=["x", "y"] * 15, given_unit="label"), sp.Stratified),
    ],
)
def test_inputs_get_the_models_of_their_shape_and_a_blind_one(corpus, family):
    models = {name: row.model for name, row in lineup_for(corpus).items()}
    assert not models.pop("input-blind").conditional
    assert {type(model) for model in models.values()} - {sp.LogLinear} == {family}
    assert ("loglinear" in models) == (family is sp.Stratified)
