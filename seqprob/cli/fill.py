"""The command that completes sequences with gaps."""

from seqprob.cli.flags import DataFile, ModelFile, Reading, Top
from seqprob.cli.output import working, write_ranked
from seqprob.cli.saved import SavedModel
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import encode
from seqprob.data.symbols import GAP
from seqprob.inference import gaps
from seqprob.utils.errors import SeqprobError


def fill(model: ModelFile, file: DataFile, top: Top = 1, *, reading: Reading) -> None:
    """Write the likeliest completions of sequences with gaps, as CSV.

    The columns are sequence, rank, completion and probability, which is conditional on the observed
    symbols. --gaps says what marks a gap, unless the training file had the same marks.

    Examples:
        seqprob fill names.seqprob damaged.txt --gaps '?' --top 3
    """
    saved = SavedModel(model, reading)
    corpus = saved.read_with_inputs(file)
    if corpus.step_names and not corpus.end and "gaps" in corpus.reading:  # reading dropped the last gaps
        rows = corpus.replaced(unit=None)
        padded = Corpus([row + [GAP] * (len(corpus.step_names) - len(row)) for row in rows], unit=None)
        corpus = corpus.replaced(symbols=padded.symbols).with_steps(padded.offsets, codes=padded.codes)
    if not corpus.gap_count:
        raise SeqprobError(f"{file} has no gaps to fill. Say what marks one, as in --gaps NA or --gaps '?'.")
    with working("Filling"):
        ranked = gaps.fill(saved.fitted, corpus, encode(corpus, saved.fitted.vocabulary), top)
    write_ranked(corpus, ranked, saved.separator, "sequence", "completion", "probability")
