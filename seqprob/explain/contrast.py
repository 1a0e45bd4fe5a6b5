"""`contrast`: how groups of sequences differ, in what they reach, where they stay and how they move."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

import numpy as np

from seqprob.data.corpus import Sequences, as_corpus
from seqprob.data.design import Design, design_of, is_panel, warn_if_not_counts
from seqprob.data.encoded import Encoded, encode_part
from seqprob.data.observations import Observations
from seqprob.data.symbols import END, Outcome
from seqprob.data.vocabulary import Vocabulary
from seqprob.explain.differing import transition_tests
from seqprob.explain.standardising import Groups, Means, are_unfinished, imputations
from seqprob.findings.record import Finding, finding_table, prose
from seqprob.inference.draws import FEWEST_DRAWS, LazyErrors
from seqprob.inference.forecasting import outcome_ids
from seqprob.inference.unfinished import shared_out, waits_in_copies
from seqprob.metrics.paired import Estimate
from seqprob.models.covariates import offered
from seqprob.models.loglinear.model import LogLinear
from seqprob.models.loglinear.names import term_of
from seqprob.report.contrast import contrast_figure, paper_table
from seqprob.report.sequences import MOST_STEPS
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError, SeqprobWarning
from seqprob.utils.intervals import student, wilson_interval
from seqprob.utils.runtime import one_thread
from seqprob.utils.validation import check_int, check_limit

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

LEVEL = 0.95
MOST_SYMBOLS = 200
SHOWN_TRANSITIONS = 3
IMPUTING_TERMS = ("previous", "position", "duration", "seen")
QUICK_ROWS, QUICK_IMPUTATIONS = 5000, 4  # for `consequences`


@dataclass(frozen=True, eq=False, repr=False)
class Contrast:
    """What `contrast` found. Each argument is an attribute.

    Args:
        table: A row for each level, with its number of `sequences`. With an outcome it also has the share
            that was `observed` to reach it; the adjusted `probability`, from `low` to `high`; and that less
            the first level's, as `difference`, from `difference_low` to `difference_high`.
        p_value: Of no difference between the levels: in the outcome, or without one in any transition or in
            the steps spent in any state.
        transitions: Those that differ, the surest first. Of `total` times that a `level` was at `previous`,
            which is None at the start, `outcome` came next `count` times. `share` is the same with weights,
            `other_share` that of the other levels, and `difference` their adjusted difference. Each `p_value`
            is corrected for all the transitions and states that were tested.
        steps: The adjusted mean number of `steps` that each level spends in each state, with the same
            intervals and differences as `table`.
        states: The share of each level that is in each state, at each step. It is not adjusted.
        summary: The findings in words.
        findings: A row for each claim of the summary, with its estimate, interval, counts and sentence.
    """

    table: pd.DataFrame
    p_value: float
    transitions: pd.DataFrame
    steps: pd.DataFrame
    states: pd.DataFrame
    summary: str
    findings: pd.DataFrame

    def paper_table(self) -> pd.DataFrame:
        """A short table of text with a column for each level, for `to_latex`, `to_markdown` or `to_excel`."""
        return paper_table(self.table, self.steps, self._outcome)

    def plot(self) -> Figure:
        """Draw each level's states over time and, if there is an outcome, its chance of reaching that."""
        return contrast_figure(self.table, self.states, self._outcome)

    @property
    def _outcome(self) -> str | None:
        return self.findings["details"].iloc[0]["outcome"]

    def __repr__(self) -> str:
        return (
            f"<Contrast by {self.table.index.name!r} of {len(self.table)} levels; print it for the summary>"
        )

    def __str__(self) -> str:
        return f"{self.summary}\n\n{self.paper_table().to_string()}"


@one_thread()
def contrast(
    data: Sequences, by: str, *, outcome: Outcome | None = None, horizon: int | None = None, seed: int = 0
) -> Contrast:
    """Compare the sequences at each level of a covariate, adjusted for the corpus's other covariates.

    Intervals are at 95%, and count independent units: the groups, or else the sequences. Gaps, and the rest
    of each sequence that has not ended, are imputed.

    Args:
        data: A `Corpus` with covariates.
        by: The covariate whose levels are compared. A number with more than four values is cut at its
            quartiles. An input that is one category is called `"given"`.
        outcome: A symbol, to compare the chances that a sequence holds it; or `END`, that it ends within the
            horizon. None asks whether the levels differ at all.
        horizon: How many steps count, from the start. None counts to the end. If the sequences have no end,
            it is a panel's length, and otherwise the median length.
        seed: Sets the imputations and the test of the transitions.

    Examples:
        >>> import seqprob as sp
        >>> import pandas as pd
        >>> rows = [["ad", "buy"], ["ad", "quit"]] * 2
        >>> offer = pd.DataFrame({"offer": ["no", "no", "yes", "yes"]})
        >>> visits = sp.Corpus(rows, weights=[20, 80, 50, 50], covariates=offer)
        >>> sp.contrast(visits, "offer", outcome="buy").table["probability"].round(2).to_dict()
        {'no': 0.2, 'yes': 0.5}
    """
    import pandas as pd

    check_int("seed", seed, 0)
    check_int("horizon", horizon, optional=True)
    corpus = as_corpus(data).settled()
    warn_if_not_counts(corpus.weights, corpus.weight_kind)
    corpus.warn_if_changing("a contrast, which compares whole sequences")
    vocabulary = Vocabulary.from_corpus(corpus)
    check_limit("The vocabulary", len(vocabulary.symbols), MOST_SYMBOLS, "symbols", "Merge the rarer ones.")
    target = None if outcome is None else outcome_ids(vocabulary, [outcome])[0]
    whole, horizon = _within(encode_part(corpus, vocabulary, "contrasted"), horizon)
    if outcome is END and horizon is None:
        raise SeqprobError(
            "Every sequence ends some time, so say within how many steps: horizon= (--horizon)."
        )
    groups = Groups.of(whole, by)
    wholes = _completions(groups, horizon, seed)
    counts = [_counts(each) for each in wholes]
    symbols, levels = np.arange(len(vocabulary.symbols)), pd.Index(groups.labels, name=by)
    tests = transition_tests(groups, seed)
    tests["p_value"] = np.minimum(2 * tests["p_value"], 1)  # the steps get the other half of the 5%
    transitions = _labelled(tests[tests["p_value"] <= 1 - LEVEL], groups)

    spent = Means.pooled([groups.means(each[:, symbols]) for each in counts])
    step_tests = np.minimum(2 * spent.p_values(0) * len(symbols) * (len(levels) - 1), 1)
    margins = student(spent.freedom, LEVEL) * spent.errors
    columns = {
        "steps": spent.values,
        "low": np.maximum(spent.values - margins, 0),
        "high": spent.values + margins,
    }
    steps = pd.DataFrame(
        {name: values.ravel() for name, values in (columns | _differences(spent)).items()},
        pd.MultiIndex.from_product([pd.Index(vocabulary.symbols, dtype=object, name="state"), levels]),
    )

    table = pd.DataFrame({"sequences": groups.units.copies[groups.units.labels] @ groups.members}, levels)
    table, scope = table.astype(int), {"horizon": horizon, "outcome": str(outcome)}
    if target is None:
        p_value, reaching = np.append(tests["p_value"], step_tests[:, 1:]).min(), []
    else:
        reached = [np.sign(each[:, [target]]) for each in counts]
        columns, p_value = _reaching(groups, reached)
        table = table.assign(**columns)
        reaching = _reach_findings(table, scope, is_adjusted=bool(groups.adjusted_for))
    test = {"p_value": float(p_value), "outcome": None if outcome is None else str(outcome)}
    findings = finding_table(
        [
            [*reaching, Finding("levels_differ", by, details=test)],
            _step_findings(steps, step_tests, horizon),
            _transition_findings(transitions, groups),
            _method_findings(groups, horizon),
        ]
    )
    states = _states(groups, wholes, levels)
    return Contrast(table, float(p_value), transitions, steps, states, prose(findings), findings)


@one_thread()
def consequences(whole: Encoded, terms: Sequence[str], fitted: Any, seed: int) -> dict[str, list[Finding]]:
    """For each covariate's term, its largest difference to the chance of reaching a symbol, if beyond noise.

    `fitted` imputes, which saves a fit but leaves out its error. So there is no interval.
    """
    covariates = [name for name in offered(whole) if term_of(name) in terms]
    if not covariates or len(whole.vocabulary.symbols) > MOST_SYMBOLS or design_of(whole).is_text:
        return {}
    data, horizon = _within(whole if len(whole) <= QUICK_ROWS else whole.sample(seed, rows=QUICK_ROWS), None)
    wholes, found = [data], {}
    if data.has_gaps or are_unfinished(data, horizon).any():
        if fitted.vocabulary != data.vocabulary:
            return {}
        wholes = imputations(fitted, [fitted] * QUICK_IMPUTATIONS, data, horizon, seed)
    reached = [np.sign(_counts(each)[:, : len(data.vocabulary.symbols)]) for each in wholes]
    for name in covariates:
        try:
            with catch_warnings(action="ignore", category=SeqprobWarning):  # the fits have given them
                groups = Groups.of(data, name)
        except SeqprobError:  # too many levels, or no way to adjust
            continue
        means = Means.pooled([groups.means(each) for each in reached]).of_shares(groups.sequences)
        gaps, errors, freedom = np.stack(
            [means.against(level) for level in range(len(groups.labels))], axis=2
        )
        sure = gaps * (gaps > errors * student(freedom, 1 - (1 - LEVEL) / gaps.size))
        if sure.any():
            symbol, low, high = np.unravel_index(sure.argmax(), sure.shape)
            logits = Means.pooled([groups.means(each[:, [symbol]], logit=True) for each in reached])
            members = groups.units.copies[groups.units.labels] * groups.members.T
            chances, counts = logits.values[0].tolist(), members @ (data.totals(data.tokens == symbol) > 0)
            details = {
                "horizon": horizon,
                "outcome": str(data.vocabulary.symbols[symbol]),
                "level": groups.labels[high],
                "other": chances[low],
                "other_count": float(counts[low]),
                "other_total": float(members[low].sum()),
                "adjusted": list(groups.adjusted_for),
                "is_sampled": len(whole) > QUICK_ROWS,
                "is_imputed": wholes[0] is not data,
            }
            own = Estimate(chances[high]), groups.labels[low], None, float(counts[high]), members[high].sum()
            found[term_of(name)] = [Finding("consequence", name, *own, details=details)]
    return found


def _within(data: Encoded, horizon: int | None) -> tuple[Encoded, int | None]:
    """The steps that count. A covariate belongs to a whole sequence, so no block of one is a unit."""
    data = data.take(data.lengths > 0)
    if design_of(data).is_text:
        data = data.replaced(design=Design.of(data.replaced(design=None), may_cut=False))
    if not data.vocabulary.end:
        longest = int(data.lengths.max())
        if horizon and horizon > longest:
            raise SeqprobError(f"No sequence is longer than {longest:,} steps, so lower the horizon to that.")
        is_regular = data.step_names or is_panel(data.lengths, data.weights)
        horizon = horizon or (longest if is_regular else int(np.median(data.lengths)))
    return data.openings(min(horizon, 2**62)) if horizon else data, horizon


def _completions(groups: Groups, horizon: int | None, seed: int) -> list[Encoded]:
    """The data, if it is whole; and else a completion from each draw of a model with every covariate."""
    from seqprob.models.loglinear.regressions import Regressions

    data = groups.data
    if not (data.has_gaps or are_unfinished(data, horizon).any()):
        return [data]
    with catch_warnings(action="ignore", category=SeqprobWarning):  # they are about odds ratios
        model = LogLinear([*IMPUTING_TERMS, *map(term_of, offered(data))])
        shrunk: Any = model.fit_encoded(shared_out(data, seed), None, seed)
    # A fit that shrinks the covariates' effects would impute as if the levels were alike.
    fit = Regressions(shrunk.terms, shrunk.keys, shrunk.coefficients, shrunk.penalties, shrunk.training.data)
    fitted = replace(
        shrunk, coefficients=fit.coefficients, penalties=fit.penalties, errors=LazyErrors(fit.data)
    )
    draws = fitted.parameter_draws()
    if data.waits is not None and "silences" in fit.data.by_sequence:
        data = data.replaced(waits=waits_in_copies(fit.data))
    return imputations(fitted, draws.members if draws else [fitted] * FEWEST_DRAWS, data, horizon, seed)


def _counts(data: Encoded) -> Floats:
    """(sequences, outcomes)."""
    size = len(data.vocabulary)
    cells = np.repeat(np.arange(len(data)) * size, data.lengths) + data.tokens
    return np.bincount(cells, minlength=len(data) * size).reshape(-1, size).astype(np.float64)


def _differences(means: Means) -> dict[str, Floats]:
    gaps, errors, freedom = means.against(0)
    margins = student(freedom, LEVEL) * errors
    return {"difference": gaps, "difference_low": gaps - margins, "difference_high": gaps + margins}


def _reaching(groups: Groups, reached: Sequence[Floats]) -> tuple[dict[str, Floats], float]:
    """The columns of `table`, and the p-value of Wald's test that the levels' chances are equal."""
    from scipy.special import fdtrc

    means = Means.pooled([groups.means(each, logit=True) for each in reached]).of_shares(groups.sequences)
    chances, weights = means.values[0], groups.data.weights
    sizes = np.maximum(chances * (1 - chances), 1 / (groups.sequences + 2)) / means.errors[0] ** 2
    low, high = wilson_interval(chances, sizes, student(means.freedom[0], LEVEL))
    observed = (weights * np.mean(reached, axis=0)[:, 0]) @ groups.members / (weights @ groups.members)
    columns = {"observed": observed, "probability": chances, "low": low, "high": high}
    columns |= {name: values[0].clip(-1, 1) for name, values in _differences(means).items()}
    steps = np.diff(np.eye(len(chances)), axis=0)
    wald = steps @ chances @ np.linalg.solve(steps @ means.covariances[0] @ steps.T, steps @ chances)
    return columns, fdtrc(len(steps), means.against(0)[2][0, 1:].min(), wald / len(steps))


def _labelled(tests: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    import pandas as pd

    outcomes = np.array([*groups.data.vocabulary.outcomes, None], dtype=object)
    names = {"previous": outcomes, "outcome": outcomes, "level": np.array(groups.labels, dtype=object)}
    labels = {key: pd.Series(own[tests[key].to_numpy(int)], dtype=object) for key, own in names.items()}
    return tests.reset_index(drop=True).assign(**labels)


def _states(groups: Groups, wholes: Sequence[Encoded], levels: pd.Index) -> pd.DataFrame:
    """Up to the step by which nearly all have ended. Those that have are in no state."""
    import pandas as pd

    data, symbols = groups.data, groups.data.vocabulary.symbols
    length = min(int(np.quantile(wholes[0].lengths - wholes[0].has_ended, 0.95)), MOST_STEPS)
    totals = np.zeros((len(levels), length, len(data.vocabulary)))
    for each in (whole.openings(length) for whole in wholes):
        np.add.at(
            totals, (groups.levels.repeat(each.lengths), each.positions, each.tokens), each.token_weights
        )
    shares = totals[:, :, : len(symbols)] / (len(wholes) * data.weights @ groups.members)[:, None, None]
    names = data.step_names[:length] if len(data.step_names) >= length else range(1, length + 1)
    index = pd.MultiIndex.from_product([levels, pd.Index(names, name="step")])
    return pd.DataFrame(
        shares.reshape(-1, len(symbols)), index, pd.Index(symbols, dtype=object, name="state")
    )


def _reach_findings(table: pd.DataFrame, scope: Mapping[str, Any], *, is_adjusted: bool) -> list[Finding]:
    by, first, rows = str(table.index.name), table.index[0], list(table.itertuples())
    found = [
        Finding(
            "reach",
            by,
            Estimate(row.probability),
            interval=(row.low, row.high),
            total=row.sequences,
            details={**scope, "level": row.Index, "observed": row.observed, "is_adjusted": is_adjusted},
        )
        for row in rows
    ]
    return found + [
        Finding(
            "reach_difference",
            by,
            Estimate(row.difference),
            first,
            (row.difference_low, row.difference_high),
            details={"level": row.Index, "is_adjusted": is_adjusted},
        )
        for row in rows[1:]
    ]


def _step_findings(steps: pd.DataFrame, p_values: Floats, horizon: int | None) -> list[Finding]:
    """The largest difference from the first level, of those beyond noise."""
    sure = steps["difference"].abs().to_numpy() * (p_values.ravel() <= 1 - LEVEL)
    if not sure.any():
        return []
    row, (state, level) = steps.iloc[sure.argmax()], steps.index[sure.argmax()]
    details = {"level": level, "state": str(state), "steps": row["steps"], "horizon": horizon}
    interval, first = (row["difference_low"], row["difference_high"]), steps.index[0][1]
    return [
        Finding(
            "time_in_state",
            steps.index.names[1],
            Estimate(row["difference"]),
            first,
            interval,
            details=details,
        )
    ]


def _transition_findings(transitions: pd.DataFrame, groups: Groups) -> list[Finding]:
    """The surest after each of a few symbols, since a rise in one transition is a fall in another."""
    shown = transitions[~transitions["previous"].map(repr).duplicated()].head(SHOWN_TRANSITIONS)
    found = [Finding("transitions_differ", groups.name, count=len(transitions))] if len(transitions) else []
    for row in shown.to_dict("records"):
        details = {"level": row["level"], "outcome": str(row["outcome"]), "other": row["other_share"]}
        details |= {
            "previous": None if row["previous"] is None else str(row["previous"]),
            "share": row["share"],
        }
        against = groups.labels[0] if len(groups.labels) == 2 else ""
        estimate, counts = Estimate(row["difference"]), {name: row[name] for name in ("count", "total")}
        details["is_adjusted"] = bool(groups.adjusted_for)
        found.append(Finding("transition_differs", groups.name, estimate, against, details=details, **counts))
    return found


def _method_findings(groups: Groups, horizon: int | None) -> list[Finding]:
    data, copies = groups.data, groups.units.copies[groups.units.labels]
    seen = Observations.of(data)
    details = {"unit": seen.unit, "adjusted_for": list(groups.adjusted_for)}
    found = [Finding("contrast_method", groups.name, count=seen.count, total=copies.sum(), details=details)]
    if partial := copies @ (are_unfinished(data, horizon) | (data.observed_lengths < data.lengths)):
        found.append(Finding("contrast_imputed", groups.name, count=float(partial), total=copies.sum()))
    return found
