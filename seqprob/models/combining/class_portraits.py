"""What each latent class looks like: a few words, a typical sequence and a picture."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.kind import COLOURED, commonest, length_shares
from seqprob.models.combining.class_search import Solution, Tables, Units, normalised
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.text import percent, shortened, visible

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_SYMBOLS = 100  # that the tables below tell apart; the rarer ones share a cell
MOST_STEPS = 240  # in the picture
LEAST_SPELL = 0.05  # of a panel's steps, to be named in a description
LEAST_AT_RISK = 0.05  # the share of the sequences that a step needs, to be in the picture
LONGEST_TEXT = 120
OTHER = "(other)"
HUES = (0, 1, 2, 4, 9, 3, 8, 5, 6, 7)  # of a seaborn palette, so that neighbours differ


class Coarse:
    """The data's tokens, numbered from the commonest, and the two kinds of table that can be made of them."""

    def __init__(self, data: Encoded) -> None:
        self.data, vocabulary = data, data.vocabulary
        kept: list[Any] = [*commonest(data, MOST_SYMBOLS).tolist(), *[vocabulary.end_id] * vocabulary.end]
        self.names = [*(visible(str(vocabulary.outcomes[each])) for each in kept), OTHER]
        self.size, codes = len(self.names), np.full(len(vocabulary) + 1, len(kept))
        codes[kept], codes[-1] = np.arange(len(kept)), self.size
        self.codes = codes[data.tokens]  # a gap's is one past the others

    def states(self, units: Units) -> Tables:
        """Independent states at each position."""
        return Tables(
            units, self.data.positions * self.size + self.codes, (int(self.data.lengths.max()), self.size)
        )

    def chains(self, units: Units) -> Tables:
        """First-order chains, with two more rows: for what follows a gap, and for the start."""
        previous = np.where(self.data.positions == 0, self.size + 1, np.roll(self.codes, 1))
        return Tables(units, previous * self.size + self.codes, (self.size + 2, self.size))


class Portraits(NamedTuple):
    shares: Floats
    counts: Ints
    descriptions: list[str]
    typical: list[str]
    occupancy: Floats  # (classes, steps, symbols): the share of the class's sequences with each symbol
    symbols: list[str]
    steps: list[str]

    @classmethod
    def of(
        cls, units: Units, found: Solution, membership: Floats, *, is_panel: bool, by_states: bool
    ) -> Portraits:
        """Classes that are made `by_states` are described by those, and any others by their transitions."""
        data, coarse, labels = units.data, Coarse(units.data), membership.argmax(axis=1)
        weights = membership[units.of_row] * data.weights[:, None] + 1e-12
        tables = (coarse.states if by_states else coarse.chains)(Units.of(data, False))
        counts, classes = tables.counts(weights), range(membership.shape[1])
        return cls(
            found.shares,
            np.bincount(labels, units.weights if units.counted else None, len(classes)).astype(np.int64),
            [
                _path(counts[k], coarse.names) if by_states else _moves(counts, k, coarse.names)
                for k in classes
            ],
            [_typical(tables, counts[k] / weights[:, k].sum(), labels[units.of_row] == k) for k in classes],
            *_occupancy(coarse, weights, is_panel),
        )

    def table(self) -> pd.DataFrame:
        import pandas as pd

        columns = {"share": self.shares, "count": self.counts, "description": self.descriptions}
        return pd.DataFrame(columns | {"typical": self.typical}).rename_axis("class")

    def plot(self) -> Figure:
        import matplotlib.pyplot as plt
        import seaborn as sns

        count, edges = len(self.shares), np.arange(len(self.steps) + 1)
        columns = min(count, 2)
        rows, names = -(-count // columns), [shortened(name, 24) for name in self.symbols]
        colours: Any = [sns.color_palette(name)[k] for name in ("colorblind", "dark") for k in HUES] + [
            "0.85"
        ]
        ticks = edges[:-1][:: -(-len(self.steps) * (max(map(len, self.steps)) + 4) // 40)]
        with plt.rc_context({"text.parse_math": False, "font.size": 9}):
            size = 7, 2 * rows + 0.5 + 0.2 * (len(names) // 4)
            figure, axes = plt.subplots(
                rows, columns, figsize=size, sharey=True, squeeze=False, layout="constrained"
            )
            for number, (ax, shares) in enumerate(zip(axes.flat, self.occupancy, strict=False)):
                layers = ax.stackplot(
                    edges, np.vstack([shares, shares[-1]]).T, colors=colours, step="post", lw=0
                )
                ax.set_title(f"Class {number} ({percent(self.shares[number])})", loc="left")
                ax.set_xticks(ticks + 0.5, [self.steps[tick] for tick in ticks])
                ax.set(xlim=(0, edges[-1]), ylim=(0, 1))
            for ax in axes.flat[count:]:
                ax.remove()
            blank = " (blank: the sequence has ended)" if self.occupancy.sum(axis=2).min() < 0.99 else ""
            figure.supxlabel(f"Step{blank}", fontsize="medium")
            figure.supylabel("Share of the class's sequences", fontsize="medium")
            across = min(len(names), 95 // (max(map(len, names)) + 4))
            figure.legend(layers, names, loc="outside upper center", ncols=across, frameon=False)
        return figure


def _path(counts: Floats, names: list[str]) -> str:
    """The commonest state at each step, as spells; and the share of all steps in the two main states."""
    spells = [(state, len(list(run))) for state, run in groupby(counts.argmax(axis=1).tolist())]
    least = min(LEAST_SPELL * len(counts), max(length for _, length in spells))
    path = [names[state] for state, _ in groupby(state for state, length in spells if length >= least)]
    shares = normalised(counts.sum(axis=0))
    main = [f"{names[s]} {percent(shares[s])}" for s in np.argsort(-shares)[:2] if shares[s] >= LEAST_SPELL]
    words = shortened(", then ".join(path), LONGEST_TEXT) if path[1:] else f"{path[0]} throughout"
    return f"Most often {words}" + f" ({', '.join(main)} of all steps)" * bool(main)


def _moves(counts: Floats, number: int, names: list[str]) -> str:
    """The two transitions that do most to tell this class from the rest; for a lone class, the commonest."""
    own, rest = (normalised(each + 1e-9) for each in (counts[number], counts.sum(axis=0) - counts[number]))
    is_alone = len(counts) == 1
    telling = counts[number] * (1 if is_alone else np.log(own / np.maximum(rest, 0.01)))
    telling[len(names)] = 0  # after a gap
    phrases = []
    for row in np.argsort(-telling.max(axis=1), kind="stable")[:2]:
        if telling[row, outcome := telling[row].argmax()] > 0:
            move = f"{names[row]} → {names[outcome]}" if row < len(names) else f"first {names[outcome]}"
            is_shared = counts[:, row].sum() - counts[number, row].sum() >= 1
            others = f" (other classes {percent(round(rest[row, outcome], 6))})" * bool(is_shared)
            phrases.append(f"{move} {percent(round(own[row, outcome], 6))}{others}")
    return "; ".join(phrases)


def _typical(tables: Tables, mean: Floats, is_member: Any) -> str:
    """The member whose counts are nearest to the class's mean. It is a whole sequence, if any member is."""
    data, uses = tables.units.data, tables.uses
    if not is_member.any():
        return ""
    distances = (uses * uses).sum(axis=1) - 2 * (uses @ mean.ravel())
    is_partial = (data.observed_lengths < data.lengths) | (data.vocabulary.end & ~data.has_ended)
    row = np.lexsort((distances, is_partial, ~is_member))[0]
    names = [*(visible(str(outcome)) for outcome in data.vocabulary.outcomes), "(gap)"]
    spells = ((names[token], len(list(run))) for token, run in groupby(data.take([row]).without_end().tokens))
    return shortened(
        " › ".join(name + f" ×{length:,}" * (length > 1) for name, length in spells), LONGEST_TEXT
    )


def _occupancy(coarse: Coarse, weights: Floats, is_panel: bool) -> tuple[Floats, list[str], list[str]]:
    """Shares among the sequences seen at a step, times the share still going, so the ended leave a blank."""
    data, shown = coarse.data, len(commonest(coarse.data, COLOURED))
    width = int(
        np.quantile(data.lengths - data.has_ended, 1 if is_panel else 1 - LEAST_AT_RISK, method="higher")
    )
    stride = -(-max(width, 1) // MOST_STEPS)
    steps = np.arange(0, max(width, 1), stride)
    places = np.minimum(data.offsets[:-1, None] + steps, len(data.tokens) - 1)
    is_inside = steps < (data.lengths - data.has_ended)[:, None]
    is_seen = is_inside & ~data.gaps[places]
    codes = np.where(is_seen, np.minimum(coarse.codes[places], shown), -1)
    counts = np.stack([weights.T @ (codes == code) for code in range(codes.max() + 1 or 1)], axis=2)
    counts /= np.maximum(weights.T @ is_seen, 1e-9)[:, :, None]
    if data.vocabulary.end:
        ended = np.array([np.cumsum(length_shares(data.replaced(weights=own)))[steps] for own in weights.T])
        counts *= np.maximum(1 - ended, 0)[:, :, None]
    names = [shortened(data.step_names[s], 14) if s < len(data.step_names) else str(s) for s in steps]
    return counts, [*coarse.names[:shown], OTHER][: counts.shape[2]], names
