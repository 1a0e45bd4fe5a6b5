"""The command that says which hidden states, or which cluster, lie behind each sequence."""

from typing import Annotated, Any

from typer import Option

from seqprob.cli.flags import DataFile, ModelFile, Reading
from seqprob.cli.output import as_line, outcome_names, printable, working, write_table
from seqprob.cli.saved import SavedModel
from seqprob.data.corpus import Corpus
from seqprob.distribution import SequenceDistribution
from seqprob.model import spelled
from seqprob.models.bayes.cluster_posterior import ClusterPosterior
from seqprob.models.bayes.hmm_posterior import HMMPosterior, mean_hmm
from seqprob.models.combining.class_distribution import ClassDistribution
from seqprob.models.hmm.hidden import HiddenStates
from seqprob.utils.errors import SeqprobError, warn


def states(
    model: ModelFile,
    file: DataFile,
    segments: Annotated[
        bool, Option("--segments", help="Write a row for each run of one state, in place of each step.")
    ] = False,
    bed: Annotated[
        bool, Option("--bed", help="Write the runs in the BED format, for a genome browser.")
    ] = False,
    *,
    reading: Reading,
) -> None:
    """Write the hidden states or the classes of sequences, as CSV.

    For an HMM or an automaton, each step gets its state on the likeliest path. For latent classes or a
    mixture of Markov chains, each sequence gets a class or a cluster. Positions count from 0, and a run stops
    just before its end.

    Examples:
        seqprob states hmm.seqprob genome.fa --gaps N --bed
        seqprob states clusters.seqprob panel.csv
    """
    saved = SavedModel(model, reading)
    if isinstance(saved.fitted, ClusterPosterior | ClassDistribution):
        if segments or bed:
            raise SeqprobError("A whole sequence has one class or cluster; leave out --segments and --bed.")
        return _write_clusters(saved.fitted, saved.read(file), saved.separator)
    fitted, corpus = _with_states(saved.fitted), saved.read(file)
    with working("Decoding"):
        table = fitted.segments(corpus) if segments or bed else fitted._decoded(corpus)
    columns: dict[str, Any] = {str(name): own.tolist() for name, own in table.round(6).items()}
    if bed:
        return _write_bed(corpus, columns)
    if not segments:
        names = outcome_names(corpus.symbols, set(fitted.vocabulary.symbols))
        places = {name: columns[name] for name in ("sequence", "position")}
        columns = places | {"symbol": map(names.__getitem__, corpus.codes)} | columns
    return write_table(corpus, columns["sequence"], columns)


def _with_states(fitted: SequenceDistribution) -> HiddenStates:
    if isinstance(fitted, HMMPosterior):
        fitted = mean_hmm(fitted)
        warn("The states are those of the HMM whose tables are the posterior means.")
    if not isinstance(fitted, HiddenStates):
        raise SeqprobError(
            f"{spelled(fitted)} has no hidden states or clusters to list. Use a model from hmm(), "
            "automaton(), latentclasses() or markovmixture(); in a study's folder, name one as FOLDER/hmm."
        )
    return fitted


def _write_clusters(fitted: ClusterPosterior | ClassDistribution, corpus: Corpus, separator: str) -> None:
    with working("Assigning"):
        members = fitted.membership(corpus)
    columns: dict[str, Any] = {
        "sequence": (as_line(sequence, separator) for sequence in corpus),
        "class" if isinstance(fitted, ClassDistribution) else "cluster": members.argmax(axis=1).tolist(),
    }
    columns |= {f"probability_{number}": own.round(6).tolist() for number, own in enumerate(members.T)}
    write_table(corpus, range(len(corpus)), columns)


def _write_bed(corpus: Corpus, runs: dict[str, Any]) -> None:
    """A record's name is the first word of its id. Its score is 1,000 times the probability."""
    ids = [""] * len(corpus) if corpus.ids is None else corpus.ids
    names = [printable([*str(name).split(), f"sequence_{row}"][0]) for row, name in enumerate(ids)]
    if len(set(names)) < len(names):
        raise SeqprobError(
            "BED names a sequence by the first word of its id, and some share it. Use --segments."
        )
    for row, start, end, state, probability in zip(*runs.values(), strict=True):
        print(names[row], start, end, f"state_{state}", round(1000 * probability), sep="\t")
