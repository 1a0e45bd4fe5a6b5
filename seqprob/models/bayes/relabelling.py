"""Undo label switching in the draws of an HMM whose prior a user wrote, and which may name its states."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqprob.models.bayes.draws import matching_orders, relabelled, reordered
from seqprob.models.bayes.problem import Problem
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.runtime import seeded_torch

PRIOR_DRAWS = 500
ALIKE = 0.2  # the Kolmogorov-Smirnov distance up to which two priors count as one; chance stays well below
ROUNDING = 1e-6


@dataclass(frozen=True)
class Relabelling:
    """Draws that agree already are left in the program's order."""

    problem: Problem
    chains: int

    def orders(self, counts: Floats, tables: Sequence[Floats]) -> Ints:
        """(draws, states), as from `matching_orders`."""
        free = matching_orders(counts)
        runs = np.split(np.arange(len(free)), 1 + np.flatnonzero(np.diff(free, axis=0).any(axis=1)))
        if len(runs) == 1:
            return np.argsort(free[0])[free]
        if len(runs) <= self.chains and min(map(len, runs)) > len(free) / self.chains / 2:
            # No chain switched as it ran, so its start chose its labels. The prior chooses among those.
            best = min(runs, key=lambda run: self._distance([table[run] for table in tables]))
            orders = free[:, np.argsort(free[best[0]])]
            if self._keeps_constants(relabelled(tables, orders)):
                return orders
        orders = np.empty_like(free)
        for states in self._exchangeable():
            matched = matching_orders(counts[:, states])
            distinct, uses = np.unique(matched, axis=0, return_counts=True)
            orders[:, states] = np.array(states)[matched[:, np.argsort(distinct[uses.argmax()])]]
        return orders

    @cached_property
    def _quantiles(self) -> list[Floats]:
        """The three tables as the prior draws them, with each entry's draws sorted."""
        with seeded_torch(0):  # leaves the fit's own random numbers alone
            draws = [self.problem.draw_at({}).tables for _ in range(PRIOR_DRAWS)]
        return [np.sort(each, axis=0) for each in zip(*draws, strict=True)]

    def _distance(self, tables: Sequence[Floats]) -> float:
        """From the prior's mean, in its standard deviations, squared."""
        return sum(
            float(np.sum((table.mean(axis=0) - prior.mean(axis=0)) ** 2 / (prior.var(axis=0) + ROUNDING)))
            for table, prior in zip(tables, self._quantiles, strict=True)
        )

    def _keeps_constants(self, tables: Sequence[Floats]) -> bool:
        return all(
            np.allclose(table[:, prior[0] == prior[-1]], prior[0, prior[0] == prior[-1]], atol=ROUNDING)
            for table, prior in zip(tables, self._quantiles, strict=True)
        )

    def _exchangeable(self) -> list[list[int]]:
        """The sets of states that can trade places without changing the prior of any entry of the tables."""
        states, shift = self._quantiles[0].shape[1], round(ALIKE * PRIOR_DRAWS)
        with seeded_torch(0):
            sites = self.problem.run_prior({})[1].values()
        if any(site["is_observed"] and not site["infer"].get("_deterministic") for site in sites):
            return [[state] for state in range(states)]  # a factor may order them, which draws do not show

        def are_alike(first: int, second: int) -> bool:
            swap = np.tile(np.arange(states), (PRIOR_DRAWS, 1))
            swap[:, [first, second]] = second, first
            pairs = zip(self._quantiles, relabelled(self._quantiles, swap), strict=True)
            return all((prior[:-shift] <= swapped[shift:] + ROUNDING).all() for prior, swapped in pairs)

        sets: list[list[int]] = []
        for state in range(states):
            if alike := next((each for each in sets if are_alike(each[0], state)), None):
                alike.append(state)
            else:
                sets.append([state])
        return sets


def relabelled_sites(sites: dict[str, Floats], tables: Sequence[Floats], orders: Ints) -> dict[str, Floats]:
    """The program's sites, to go with `relabelled(tables, orders)`.

    A site whose values stand in the tables follows them. Any other is permuted along those axes, if any, that
    make its draws agree best.
    """
    draws, states = orders.shape
    if not sites or (orders == np.arange(states)).all():
        return sites

    def columns(arrays: Sequence[Floats]) -> Floats:
        return np.concatenate([array.reshape(draws, -1) for array in arrays], axis=1).T

    after = columns(relabelled(tables, orders))
    places = {column.tobytes(): place for place, column in enumerate(columns(tables).astype(np.float32))}

    def follow(values: Floats) -> Floats:
        found = [places.get(column.tobytes(), -1) for column in columns([values]).astype(np.float32)]
        if -1 not in found:
            return after[found].T.reshape(values.shape)
        axes = [axis for axis in range(1, values.ndim) if values.shape[axis] == states]
        candidates = [values]
        for axis in axes:
            candidates += [reordered(each.swapaxes(1, axis), orders).swapaxes(1, axis) for each in candidates]
        return min(candidates, key=lambda each: each.var(axis=0).sum())

    return {name: follow(values) for name, values in sites.items()}
