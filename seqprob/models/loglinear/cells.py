"""Tokens that some terms cannot tell apart form one cell, which is fitted and scored once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from seqprob.models.covariates import CovariateCoding
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.facts import PREVIOUS, Facts
from seqprob.models.loglinear.names import INDIVIDUAL, term_of
from seqprob.models.loglinear.terms import Factor, Terms
from seqprob.utils.arrays import Floats, Ints


class Cells(NamedTuple):
    design: DesignMatrix
    firsts: Ints  # the first token of each cell, in the order in which the design was given them
    labels: Ints  # (tokens,): the cell of each

    @property
    def rows(self) -> Ints:
        """Each token's row in the design."""
        return np.argsort(self.design.order)[self.labels]

    def sums(self, values: Floats) -> Floats:
        """From a value for each token, the total of each cell."""
        return np.bincount(self.labels, values).astype(np.float64)


class Merger:
    """Makes the designs of some tokens. `terms` are all that may be used, beside `individual`."""

    def __init__(self, terms: Terms, facts: Facts, covariates: Floats, tokens: Ints) -> None:
        self.terms, self.facts, rng = terms, facts, np.random.default_rng(0)
        spans = zip(terms.coding.covariates, terms.coding.spans, strict=True)
        self.columns = {term_of(each.name): covariates[:, span] for each, span in spans}
        self.no_columns = covariates[:, :0]

        def hashed(values: Ints) -> Ints:
            """A random linear function of each row, modulo 2⁶⁴. So the hashes of several terms add up."""
            columns = values.reshape(len(values), -1)
            return np.einsum("tc,c->t", columns, rng.integers(2**63, size=columns.shape[1]))

        self.common = hashed(tokens) + hashed(facts.head[:, PREVIOUS])
        self.hashes: dict[str, Ints] = dict.fromkeys(["", *terms.names], np.zeros(len(tokens), np.int64))
        self.hashes[INDIVIDUAL] = np.arange(len(tokens))
        self.hashes["seen"] = hashed(facts.counts)
        for name, own in self.columns.items():
            self.hashes[name] = hashed(np.unique(own, axis=0, return_inverse=True)[1])[facts.sequences]
        for factor, levels in (terms.levels(facts) | {Factor.OWN: terms.own_levels(facts)}).items():
            ids, distinct = pd.factorize(levels.ravel())
            for name in terms.names:
                if blocks := [b for b in terms.blocks if b.factor is factor and b.term == name]:
                    contexts = hashed(np.column_stack([block.contexts(distinct) for block in blocks]))
                    self.hashes[name] = self.hashes[name] + hashed(contexts[ids.reshape(levels.shape)])

    def cells(
        self, names: Sequence[str], others: Sequence[str] = (), keys: Mapping[str, Ints] | None = None
    ) -> Cells:
        """The design of `names`, with tokens kept apart by `others` too. `keys` has those of each block."""
        labels = pd.factorize(sum((self.hashes[name] for name in {*names, *others}), self.common))[0]
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(labels), prepend=-1))
        used = [each for each in self.terms.coding.covariates if term_of(each.name) in names]
        own = [name for name in self.terms.names if name in names]
        terms = replace(self.terms, names=own, coding=CovariateCoding(used, self.terms.coding.lone))
        columns = np.hstack([self.no_columns, *(self.columns[term_of(each.name)] for each in used)])
        known = None if keys is None else [keys[block.name] for block in terms.blocks]
        return Cells(DesignMatrix(terms, self.facts.take(firsts), columns, known), firsts, labels)
