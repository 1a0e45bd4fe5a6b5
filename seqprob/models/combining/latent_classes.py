"""Kinds of sequence: a mixture over whole sequences, or groups, of any family that takes weights."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.kind import kind_of
from seqprob.distribution import SequenceDistribution
from seqprob.model import TRIAL_SHARE, Contender, Model, variants
from seqprob.models.combining.class_distribution import ClassDistribution, class_scores
from seqprob.models.combining.class_portraits import Coarse, Portraits
from seqprob.models.combining.class_search import (
    STABLE,
    HeldOut,
    Members,
    Solution,
    Tables,
    Units,
    doubts,
    e_step,
)
from seqprob.models.combining.class_shares import Shares
from seqprob.models.combining.wrapper import Blind, Wrapper
from seqprob.models.counts.markov import Markov
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError, SeqprobWarning, warn
from seqprob.utils.text import counted
from seqprob.utils.validation import check_int, check_limit

MOST_CHOSEN, MOST_CLASSES = 8, 100
NEGLIGIBLE = 1e-4  # of the largest weight in a class: a lighter sequence is left out of that class's fit


@dataclass(frozen=True)
class LatentClasses(Wrapper):
    """A typology: each sequence, or each group if there are groups, comes from one of a few classes.

    Every class has its own fit of one model, found by EM. The corpus's covariates predict the class. `fit`
    returns a `ClassDistribution`, and warns if the classes are unstable, empty or no better than one.

    Args:
        model: The model of each class, of any family. None takes independent states at each position for a
            panel, and a first-order chain for other data. That is also far the quickest.
        classes: The number of classes. None chooses from 1 to 8 by cross-validation, and prefers few.
        restarts: How many runs of EM search for the classes. None is 20, or 4 with a `model`.

    Examples:
        >>> import seqprob as sp
        >>> people = sp.Corpus(["sswwww", "sssuuu"], weights=[60, 40], end=False)
        >>> sp.LatentClasses().fit(people).classes[["count", "typical"]].to_numpy().tolist()
        [[60, 's ×2 › w ×4'], [40, 's ×3 › u ×3']]
    """

    model: Model | None = None
    classes: int | None = None
    restarts: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model | None):
            raise SeqprobError(
                f"LatentClasses takes an unfitted model, such as Markov(), not {self.model!r:.60}. "
                "For a number of classes, write classes=4."
            )
        check_int("classes", self.classes, optional=True)
        check_limit("classes", self.classes or 1, MOST_CLASSES, "classes", "Ask for fewer.")
        check_int("restarts", self.restarts, optional=True)

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> ClassDistribution:
        is_panel, rng = kind_of(train, train.vocabulary) == "panel", np.random.default_rng(seed)
        by_states = is_panel and self.model is None
        # Time spent in an absorbing state is part of a panel's picture, though it is no evidence for a model.
        data = train.replaced(vocabulary=train.vocabulary.with_absorbing(())) if by_states else train
        units, coarse = Units.of(data := data.until_absorbed(), True), Coarse(data)
        if (self.classes or 1) > len(units):
            have = counted(len(units), "sequence" if train.groups is None else "group")
            raise SeqprobError(f"{self.classes} classes are too many for {have}. Lower classes.")
        model = self.model or (Markov(order=0, by_position=True) if is_panel else Markov())
        chains = coarse.chains(units)
        states = [coarse.states(units)] if is_panel else []
        trials = _Fits(units, model.shortened(TRIAL_SHARE), [chains, *states], seed)
        members: Members = trials if self.model else states[0] if is_panel else chains
        restarts = int(self.restarts or (4 if self.model else 20))
        fewer = -(-restarts // 2)  # for each fold

        with warnings.catch_warnings(action="ignore", category=SeqprobWarning):  # the last fit gives them
            tried = _cross_validated(members, self.classes, fewer, seed)
            count = int(self.classes or _chosen(tried))
            if by_states and count > 1 and tried and _is_one_chain(chains, tried[count], fewer, seed):
                count = int(self.classes or 1)
                message = _ONE_CHAIN
            else:
                message = "" if tried or self.classes else _TOO_FEW
            best = members.search(units.weights, count, restarts, rng)[0]
            best = replace(trials, model=model).em(units.weights, best.membership)
            stability = members.stability(best.labels, count, fewer if self.model else restarts, rng)
        order = np.argsort(-best.shares, kind="stable")
        best = Solution(best[0], best.shares[order], [best.fitted[k] for k in order], best.scores[:, order])
        if count > 1:
            gain = tried[count].gain(tried[1]) if tried else None
            message = f"{message} {doubts(best.labels, count, stability, gain, 'class')}".strip()
        if message:
            warn(message)

        train.warn_if_changing("the odds of each class")
        prior = Shares.fit(units, best, list(train.covariate_names))
        firsts = np.unique(units.of_row, return_index=True)[1]
        membership = e_step(best.scores, prior.log_shares(train)[firsts])[1]
        portraits = Portraits.of(
            replace(units, data=train), best, membership, is_panel=is_panel, by_states=by_states
        )
        rows = [(int(each), own.nats, own.agreement) for each, own in tried.items()]
        grouped = train.groups is not None
        return ClassDistribution(train.vocabulary, best.fitted, prior, portraits, stability, grouped, rows)

    @property
    def members(self) -> Sequence[Contender]:
        return [self.model or Markov()]

    def with_members(self, members: Sequence[Any]) -> Model:
        return replace(self, model=members[0]) if self.model else self

    @property
    def remedies(self) -> Mapping[str, str]:  # type: ignore[override]
        return {"overfit": "lower classes", "too simple": "raise classes, or give each a richer model"}

    def remedied(self, train: Encoded) -> dict[str, Model]:
        steps = {"too simple": 1, "overfit": -1} if self.classes else {}
        return variants(
            self, {fault: {"classes": (self.classes or 0) + step} for fault, step in steps.items()}
        )

    def expected_seconds(self, train: Encoded) -> float:
        classes = self.classes or MOST_CHOSEN
        return classes * (200 * super().expected_seconds(train) if self.model else 2e-5 * len(train.tokens))

    def without_input(self) -> Model | None:
        return super().without_input() if self.conditional else Blind(self)


_ONE_CHAIN = (
    "One Markov chain accounts for these sequences as well as classes do. They differ by chance and by "
    "staying where they are, so classes would only sort them, and are no sign of distinct kinds."
)
_TOO_FEW = "There are too few sequences, or groups, to choose a number of classes, so there is one."


@dataclass(frozen=True)
class _Fits(Members):
    """Members of any family. EM on one of `tables`, which is cheap, gives each run its start."""

    units: Units
    model: Model
    tables: Sequence[Tables]
    seed: int
    iterations: int = 30
    tolerance: float = 1e-4

    def start(self, weights: Floats, classes: int, rng: np.random.Generator) -> Floats:
        tables = self.tables[int(rng.integers(len(self.tables)))]
        return tables.search(weights, classes, 3, rng)[0].membership

    def fit(self, weights: Floats) -> tuple[list[SequenceDistribution], Floats]:
        units, fits = self.units, []
        data = units.data if self.model.conditional else units.data.without_input()
        for own in (weights[units.of_row] * units.repeats[:, None]).T:
            own = own + 1e-12 * (data.lengths > 0) * weights.sum(axis=1)[units.of_row]  # no class is empty
            part = data.replaced(weights=own).take(own >= NEGLIGIBLE * own[data.lengths > 0].max())
            fits.append(self.model.fit_encoded(part, None, self.seed))
        return fits, class_scores(fits, units)


def _cross_validated(members: Members, classes: int | None, restarts: int, seed: int) -> dict[int, HeldOut]:
    """One class and the given number; or one more at a time, until two in a row bring no clear gain."""
    tried: dict[int, HeldOut] = {}
    for count in sorted({1, int(classes)}) if classes else range(1, MOST_CHOSEN + 1):
        if (held_out := members.held_out(count, restarts, seed)) is None:
            break
        tried[count] = held_out
        if count - _gaining(tried)[-1] >= 2:
            break
    return tried


def _gaining(tried: Mapping[int, HeldOut]) -> list[int]:
    """The numbers of classes that predict clearly better than every smaller number."""
    return [
        count
        for count, own in tried.items()
        if all(own.gain(tried[less]).is_clear_gain for less in tried if less < count)
    ]


def _chosen(tried: Mapping[int, HeldOut]) -> int:
    """The most classes that gain, and that the folds agree on; failing that, the fewest that gain."""
    several = _gaining(tried)[1:]
    return max(
        (count for count in several if tried[count].agreement >= STABLE), default=min(several, default=1)
    )


def _is_one_chain(chains: Tables, classes: HeldOut, restarts: int, seed: int) -> bool:
    """Classes of independent states gain from mere memory too. So they, or two chains, must beat one."""
    one, two = (chains.held_out(count, restarts, seed) for count in (1, 2))
    assert one is not None and two is not None
    return not (classes.gain(one).is_clear_gain or two.gain(one).is_clear_gain)
