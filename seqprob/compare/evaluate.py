"""One model on one fold: fit it, and measure all that the study will say about it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from seqprob.compare.budget import TimedFit, fit_within_budget
from seqprob.compare.draws import draw, draw_figures, novelty_applies
from seqprob.compare.job import Job
from seqprob.compare.plan import Fold
from seqprob.compare.predictions import predict
from seqprob.compare.rows import Fit
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded, encode
from seqprob.data.observations import Observations
from seqprob.distribution import SequenceDistribution, warn_if_interrupted
from seqprob.inference.absorbing import held
from seqprob.inference.gaps import held_out_scores, token_scores
from seqprob.metrics import novelty
from seqprob.metrics.accuracy import top_k_accuracies
from seqprob.metrics.likelihood import largest_total, log_likelihood, rules_out_some
from seqprob.model import Model, spelled
from seqprob.models.combining.mixture import MixtureDistribution
from seqprob.models.combining.weights import cross_fitted_scores, mixed, mixing_weights
from seqprob.models.external.scoring import ROUNDING, ScoringDistribution, ScoringEntry, ScoringModel
from seqprob.utils.arrays import Floats, read_only, weighted_total
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import counted

TRAINING_TOKENS = 50_000  # are scored, or as many as the test part has: the scorer may be very slow

# Ranking outcomes needs a whole row of probabilities for each token, so a large test part is sampled.
ACCURACY_TOKENS = 50_000
ACCURACY_CELLS = 5 * 10**7
ACCURACY_STEPS = 2000
# A slow model scores a sample of the training data, if that is over three times as large as either of these.
SAMPLED_TOKENS, SAMPLED_CELLS = 100_000, 5 * 10**8


def evaluate_scorer(entry: ScoringEntry, job: Job) -> Fit:
    fold, seed = job.fold, job.seed
    train, valid = fold.train_corpus.counting(), fold.valid_corpus.counting()
    started, fitted, seconds = time.perf_counter(), entry, np.nan
    if isinstance(fitted, ScoringModel):
        fitted = fitted.fit(train, valid=valid, vocabulary=fold.vocabulary, seed=seed)
        seconds = time.perf_counter() - started if fitted.is_vouched_for else np.nan
    valid_scores = _token_scores(fitted, valid, fold.valid)
    test_scores = _token_scores(fitted, fold.test_corpus, fold.test)
    figures = {"fit_seconds": seconds}
    if job.repeat == 0:
        figures["train_ll"] = _training_total(fitted, train, fold)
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


class KnownScores(NamedTuple):
    """Token scores that need not be worked out again."""

    train: Floats | None = None
    valid: Floats | None = None
    test: Floats | None = None


def fit_and_evaluate(job: Job) -> Fit:
    if isinstance(job.model, ScoringEntry):
        return evaluate_scorer(job.model, job)
    return evaluate(job, fit_within_budget(job), KnownScores())


def evaluate_blend(job: Job, members: Sequence[Fit]) -> Fit:
    """From its members' scores, unless a score is a sum over what was not seen: a gap, or a next step."""
    fold, started = job.fold, time.perf_counter()
    will_go_on = (np.any(part.by_sequence.get("finished", 1) == 0) for part in (fold.valid, fold.test))
    if job.plan.has_gaps or any(will_go_on):
        return evaluate(job, fit_within_budget(replace(job, seconds=None)), KnownScores())
    valid, has_zero_probabilities = (
        [fit.valid_scores for fit in members],
        [fit.has_zero_probabilities for fit in members],
    )
    components = tuple(fit.fitted for fit in members if fit.fitted)
    weights = read_only(mixing_weights(valid, fold.valid.token_weights, has_zero_probabilities))
    blend = MixtureDistribution(fold.vocabulary, components, weights)
    timed_fit = TimedFit(blend.annotated(settings=str(job.model)), time.perf_counter() - started)
    known = KnownScores(None, mixed(valid, weights), mixed([fit.test_scores for fit in members], weights))
    if job.repeat == 0:
        scored = _scored_part(job, fold.train)
        train = [
            fit.train_scores if len(fit.train_scores) == len(scored.tokens) else token_scores(own, scored)
            for fit, own in zip(members, components, strict=True)
        ]
        known = known._replace(train=mixed(train, weights))
    return evaluate(job, timed_fit, known)


def evaluate(job: Job, timed_fit: TimedFit, known: KnownScores) -> Fit:
    plan, fold, fitted, is_new = job.plan, job.fold, timed_fit.fitted, isinstance(job.model, Model)
    for part in job.model.parts() if isinstance(job.model, Model) else [fitted]:
        if isinstance(part, SequenceDistribution):  # the user fitted it
            warn_if_interrupted(part)
    if (valid := known.valid) is None:
        valid = _fair_scores(fitted, fold.valid) if is_new else held_out_scores(fitted, fold.valid).tokens
    if job.halvings is not None:
        return Fit(valid_scores=valid)
    figures = {"fit_seconds": timed_fit.seconds if is_new else np.nan}
    trained = fold.train if timed_fit.sample is None else timed_fit.sample
    scored = _scored_part(job, trained)
    if (train := known.train) is None:
        train = token_scores(fitted, scored) if job.repeat == 0 else np.empty(0)
    if (test := known.test) is None:
        test = (tested := held_out_scores(fitted, fold.test)).tokens
        if fold.test.has_gaps:
            figures["estimate_se"] = tested.error(fold.test.weights) / fold.test.token_count
    if not all(np.all(scores < 1e-6) for scores in (train, valid, test)):
        raise SeqprobError("Some scores are NaN or above zero; run seqprob.testing.check_distribution on it.")
    outputs: list[Any] = []
    if job.repeat == 0 and not job.only_losses:
        figures |= {} if plan.test.data.has_gaps else _next_symbol_figures(fitted, fold.test, len(plan.folds))
        if plan.inputs is not None:
            outputs = predict(fitted, fold)
        else:
            outputs = draw(fitted, plan, fold, job.seed)
            figures |= draw_figures(outputs, plan, fold)
    if job.is_handed_back:
        _check_total(fitted, fold.valid)
    if job.repeat == 0:
        figures["train_ll"] = log_likelihood(scored, train) * (fold.train.token_count / scored.token_count)
        if scored is not trained:
            size = counted(len(scored.tokens), "token")
            warn(f"Its training loss is an estimate, from a sample of {size}.")
        if scored is fold.train and novelty_applies(plan) and not fitted.conditional:
            figures["novelty"] = novelty.novelty(fold.train, fold.train.totals(train))  # the exact figure
    is_reusable = trained is fold.train and len(train) <= 3 * SAMPLED_TOKENS
    return Fit(
        fitted,
        figures=figures,
        valid_scores=valid,
        test_scores=test,
        outputs=outputs,
        has_zero_probabilities=rules_out_some(fitted, fold.valid),
        share=trained.token_count / fold.train.token_count,
        is_cut_short=timed_fit.is_cut_short,
        train_scores=train if is_reusable else np.empty(0),
    )


def _scored_part(job: Job, train: Encoded) -> Encoded:
    """The training data, or a sample of it for a slow model. Count models are quick enough for all."""
    parts = job.model.parts() if isinstance(job.model, Model) else [job.model]
    is_slow = job.libraries or any(isinstance(part, SequenceDistribution) for part in parts)
    tokens = min(SAMPLED_TOKENS, SAMPLED_CELLS // len(train.vocabulary))
    return train.sample(0, steps=tokens) if is_slow and len(train.tokens) > 3 * tokens else train


def _check_total(fitted: SequenceDistribution, valid: Encoded) -> None:
    if (total := largest_total(fitted, valid)) > 1.01:
        raise SeqprobError(
            f"Its next-symbol probabilities sum to {total:.3g}, which would flatter it; run "
            "seqprob.testing.check_distribution on it."
        )


def _fair_scores(fitted: SequenceDistribution, valid: Encoded) -> Floats:
    """Validation scores. A mixture's are cross-fitted, since its weights were set on the same data."""
    if not isinstance(fitted, MixtureDistribution):
        return held_out_scores(fitted, valid).tokens
    scores = [held_out_scores(component, valid).tokens for component in fitted.components]
    return cross_fitted_scores(scores, valid, [rules_out_some(each, valid) for each in fitted.components])


def _next_symbol_figures(fitted: SequenceDistribution, test: Encoded, folds: int) -> dict[str, float]:
    sample = test.counting().openings(ACCURACY_STEPS)
    sample = sample.sample(0, steps=min(ACCURACY_TOKENS, ACCURACY_CELLS // len(test.vocabulary)) // folds)
    return dict(zip(("top1", "top3"), top_k_accuracies(held(fitted), sample, (1, 3)), strict=True))
