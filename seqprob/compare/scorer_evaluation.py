"""What a study measures of an entry that only scores, which is handed the sequences as they were written."""

import time

import numpy as np

from seqprob.compare.plan import Fold
from seqprob.compare.rows import Fit
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded, encode
from seqprob.data.observations import Observations
from seqprob.model import spelled
from seqprob.models.external.scoring import ROUNDING, ScoringDistribution, ScoringEntry, ScoringModel
from seqprob.utils.arrays import Floats, weighted_total
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import counted

TRAINING_TOKENS = 50_000  # are scored, or as many as the test part has: the scorer may be very slow


def evaluate_scorer(entry: ScoringEntry, fold: Fold, seed: int) -> Fit:
    train, valid = fold.train_corpus.counting(), fold.valid_corpus.counting()
    started, fitted, seconds = time.perf_counter(), entry, np.nan
    if isinstance(fitted, ScoringModel):
        fitted = fitted.fit(train, valid=valid, vocabulary=fold.vocabulary, seed=seed)
        seconds = time.perf_counter() - started if fitted.is_vouched_for else np.nan
    valid_scores = _token_scores(fitted, valid, fold.valid)
    test_scores = _token_scores(fitted, fold.test_corpus, fold.test)
    figures = {"train_ll": _training_total(fitted, train, fold), "fit_seconds": seconds}
    return Fit(fitted, None, figures, valid_scores, test_scores)


def _token_scores(fitted: ScoringDistribution, corpus: Corpus, data: Encoded) -> Floats:
    """Each sequence's or block's whole score, on its first token. Only such totals may be read from it."""
    rows = Observations.of(data).data
    totals = fitted.log_prob(corpus) if rows is data else _block_totals(fitted, corpus, data, rows)
    scores = np.zeros(len(data.tokens))
    scores[rows.offsets[:-1][rows.lengths > 0]] = totals[rows.lengths > 0]
    return scores


def _block_totals(fitted: ScoringDistribution, corpus: Corpus, data: Encoded, blocks: Encoded) -> Floats:
    ends = int(data.vocabulary.end)
    if (shares := fitted.score_symbols(corpus)) is None:
        warn(
            "The text was scored block by block, for the error bars. Each block began without the context "
            "that models of the next symbol had, which counts a little against this row."
        )
        cuts = blocks.offsets - ends * (np.searchsorted(data.offsets, blocks.offsets, side="right") - 1)
        rows = np.searchsorted(data.offsets, blocks.offsets[:-1], side="right") - 1
        pieces = corpus.stretches(rows, cuts[:-1], np.diff(cuts))
        return np.asarray(fitted.log_prob(pieces))
    shares = fitted.checked(shares, len(corpus.codes))
    if ends:
        begun = corpus.totals(shares)
        ending = np.subtract(fitted.log_prob(corpus), begun, np.zeros(len(begun)), where=begun > -np.inf)
        shares = np.insert(shares, corpus.offsets[1:], ending)
    if np.any(data.totals(shares) > ROUNDING):
        raise SeqprobError(f"{spelled(fitted)} gave the text a log-probability above zero.")
    return blocks.totals(shares)


def _training_total(fitted: ScoringDistribution, train: Corpus, fold: Fold) -> float:
    """Of a large training part, this is scaled up from a sample."""
    data, most = fold.train, max(TRAINING_TOKENS, len(fold.test.tokens))
    if len(data.tokens) <= most:
        return weighted_total(data.totals(_token_scores(fitted, train, data)), data.weights)
    sample = train.sample(0, steps=most)
    encoded = encode(sample, data.vocabulary, quiet=True)
    warn(f"Its training loss is an estimate, from a sample of {counted(len(encoded.tokens), 'token')}.")
    return weighted_total(fitted.log_prob(sample), sample.weights) * data.token_count / encoded.token_count
