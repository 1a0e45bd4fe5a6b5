"""`explain`: what drives some sequences, on its own or as the opening of a study."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from seqprob.compare.job import Job
from seqprob.compare.plan import check_size
from seqprob.compare.ranking import Ranking
from seqprob.data.corpus import Sequences, as_corpus
from seqprob.data.covariates import CovariateNote
from seqprob.data.design import warn_if_not_counts
from seqprob.data.encoded import Encoded, encode_part
from seqprob.data.inputs import input_keys
from seqprob.data.kind import kind_of
from seqprob.data.vocabulary import Vocabulary
from seqprob.explain import reasons
from seqprob.explain.contrast import consequences
from seqprob.explain.folds import (
    FEWEST_OBSERVATIONS,
    Folding,
    are_tied,
    as_rows,
    out_of_fold,
    with_commonest,
    with_gaps_filled,
    with_ties_shuffled,
)
from seqprob.explain.steps import Step
from seqprob.findings.record import Finding, finding_table, prose
from seqprob.inference.unfinished import shared_out
from seqprob.io.writing import PathLike, checked_path
from seqprob.metrics.paired import MISSING, Estimate, gain
from seqprob.models.counts import Markov
from seqprob.models.covariates import offered
from seqprob.models.loglinear.model import LogLinear, terms_for
from seqprob.models.loglinear.names import INDIVIDUAL, TERMS, term_of
from seqprob.models.loglinear.units import is_constant
from seqprob.report import folder
from seqprob.report.data import data_summary
from seqprob.report.record import ExplanationRecord
from seqprob.utils.arrays import Floats
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError, SeqprobWarning
from seqprob.utils.runtime import one_thread
from seqprob.utils.validation import check_int
from seqprob.utils.version import versions

if TYPE_CHECKING:
    import pandas as pd

    from seqprob.models.loglinear.terms import Terms

FOLDS = 4
MOST_SYMBOLS = 50
# Large data is sampled so that tokens × (outcomes + TOKEN_COST) is at most WORK. With more than USUAL_TERMS
# terms, the sample shrinks in proportion.
WORK, TOKEN_COST, USUAL_TERMS = 9e5, 8, 20
EFFORTS = {"quick": 0.3, "standard": 1, "thorough": 3}  # multiples of WORK
SECONDS = 30  # roughly how long WORK takes
SHOWN_EFFECTS = 5  # of each term
NOUNS = ("action", "activity", "call", "chord", "note", "page", "state", "syllable", "task")


@inherit_arguments()
@dataclass(frozen=True, eq=False, repr=False)
class Explanation(ExplanationRecord):
    """What `explain` found. Each argument is an attribute.

    In `table`, `gain` is the held-out gain in nats per token over the terms above or, for a term that was not
    found, over all that were. `gain_se` is its standard error, and `gain_margin` half its 95% interval.
    `within` is the p-value of the test within sequences, which differences between individuals cannot pass.

    Args:
        fitted: The `LogLinear` model of the terms that were found, but for `individual`, fitted. Its
            `effects` has the odds ratios.
    """

    fitted: Any

    def report(self, out: PathLike) -> Path:
        """Write the explanation as `index.html`, `report.md` and a CSV table.

        Args:
            out: The folder to write to. It is made if need be.

        Returns:
            The path of the HTML page.
        """
        return folder.write_explanation(self, checked_path(out))

    def __repr__(self) -> str:
        found = list(self.table.index[self.table["found"]])
        return f"<Explanation that found {found or 'nothing'}; print it for the summary>"

    def __str__(self) -> str:
        return f"{self.summary}\n\n{self.table.to_string(float_format='{:.4f}'.format)}"


def explain(data: Sequences, *, seed: int = 0) -> Explanation:
    """Find which of `LogLinear`'s terms, and of the corpus's covariates, drive the sequences.

    Terms enter in order of their cross-validated gain, for as long as the best one's gain is significant.
    The term `individual` stands for lasting differences between sequences, or between their groups.
    The chance of any false finding is held to 5%. Large data is sampled, and the summary then says so.

    Args:
        data: A `Corpus`, or a list of strings or of lists of symbols.
        seed: Sets the folds and the sample.

    Examples:
        >>> import seqprob as sp
        >>> why = sp.explain(sp.datasets.names()[::20])
        >>> why.table.index[0], bool(why.table["found"].iloc[0])
        ('previous', True)
    """
    check_int("seed", seed, 0)
    corpus, design = as_corpus(data).designed(None)
    check_size(corpus, design, "explain")
    warn_if_not_counts(corpus.weights, corpus.weight_kind)
    if corpus.inputs is not None and not offered(corpus):
        raise SeqprobError(
            "explain takes sequences with covariates, with one category each, or with no input. To explain "
            "these sequences alone, leave out given (--given)."
        )
    whole = encode_part(corpus, Vocabulary.from_corpus(corpus), "training")
    why = _explained(whole, kind_of(whole, whole.vocabulary), corpus.reading, int(seed), WORK, "the data")
    return with_notes(why, corpus.notes)


def with_notes(why: Explanation, notes: Sequence[str]) -> Explanation:
    """A note on a covariate that was found joins the findings, so that they are never read without it."""
    doubts = [
        Finding("covariate_note", note.covariate, details={"text": str(note)})
        for note in notes
        if isinstance(note, CovariateNote) and note.covariate in why.run["covariates_found"]
    ]
    return replace(_with_findings(why, doubts), run={**why.run, "notes": list(map(str, notes))})


def _with_findings(why: Explanation, more: Iterable[Finding]) -> Explanation:
    """They end the first paragraph."""
    import pandas as pd

    findings = pd.concat([why.findings, finding_table([more])])
    findings = findings.sort_values("paragraph", kind="stable", ignore_index=True)
    return replace(why, summary=prose(findings), findings=findings)


class Explained(NamedTuple):
    """A study's explanation, before it is set beside the best model."""

    why: Explanation
    scores: Sequence[Floats]  # of each validation token: under the terms, then under chains of order 0 and 1
    is_sampled: bool = False


def explain_study(job: Job, reading: Mapping[str, Any], effort: str) -> Explanation:
    """One split's test data is left alone. Folds test on all the data, so then all of it is explained."""
    plan, share = job.plan, min(EFFORTS[effort], (job.seconds or math.inf) / SECONDS)
    data, source = plan.train, "the data"
    if len(plan.folds) == 1:
        data, source = Encoded.join([data, plan.folds[0].valid]), "the training and validation data"
    with warnings.catch_warnings(action="ignore", category=SeqprobWarning):  # the rows have given them
        return _explained(data, plan.kind, reading, job.seed, WORK * share, source)


def score_terms(job: Job, why: Explanation) -> Explained:
    plan = job.plan
    with warnings.catch_warnings(action="ignore", category=SeqprobWarning):
        found = tuple(why.table.index[why.table["found"]].drop(INDIVIDUAL, errors="ignore"))
        if plan.has_gaps or not (found and why.fitted.vocabulary == plan.vocabulary):
            return Explained(why, [])
        samples = (fold.train.sample(job.seed, steps=why.run["tokens"]) for fold in plan.folds)
        folds = [(shared_out(own, job.seed), f.valid) for own, f in zip(samples, plan.folds, strict=True)]
        chains = [Markov(order=order) for order in range(1 if found == ("previous",) else 2)]
        scores = [out_of_fold(model, folds, plan.valid, job.seed) for model in (LogLinear(found), *chains)]
    return Explained(why, scores, any(len(fold.train.tokens) > why.run["tokens"] for fold in plan.folds))


def beside_the_best(explained: Explained, ranking: Ranking) -> Explanation:
    can_compare = explained.scores and ranking.finished
    return _with_findings(explained.why, _against_the_best(explained, ranking) if can_compare else [])


def _against_the_best(explained: Explained, ranking: Ranking) -> list[Finding]:
    best, seen = ranking.best, ranking.plan.valid
    (own, *baselines), top = explained.scores, ranking.valid[best]
    lead = gain(top, own, seen)
    if not lead.is_clear_gain:
        return [Finding("terms_suffice", best.name, lead)]
    shares, details = [], {"is_sampled": explained.is_sampled}
    for name, baseline in zip(("symbol frequencies", "a first-order chain"), baselines, strict=False):
        possible = gain(top, baseline, seen)
        if possible.is_clear_gain and possible.mean > lead.mean:
            share = Estimate(1 - lead.mean / possible.mean)
            shares.append(Finding("terms_share", best.name, share, name, details=details))
    return shares or [Finding("terms_behind", best.name, lead)]


@one_thread()
def _explained(
    whole: Encoded, kind: str, reading: Mapping[str, Any], seed: int, work: float, source: str
) -> Explanation:
    from seqprob.explain.selection import select
    from seqprob.explain.stepwise import Unshrunk

    summary, whole = data_summary(whole, kind), whole.until_absorbed()
    sample, shared = _sampled(whole, work, seed)
    if kind == "text" and len(whole) < FEWEST_OBSERVATIONS:  # too few texts to compare by a covariate
        shared = shared.replaced(inputs=None, covariates=None)
    filled = with_gaps_filled(with_commonest(shared, MOST_SYMBOLS), seed)
    data = with_ties_shuffled(filled, seed)
    terms = terms_for(LogLinear(), data)
    remarks = list(_remarks(terms, data))
    aside = [remark.subject for remark in remarks if remark.claim != "covariate_excludes"]
    tried = [each for each in terms.coding.covariates if term_of(each.name) not in aside]
    # The blocks of a text begin anywhere, so a position in them means nothing.
    names = [name for name in terms.names if name != "position" or kind != "text"]
    terms = replace(terms, names=names, coding=replace(terms.coding, covariates=tried))
    folding = Folding.of(data, FOLDS, seed)
    selection = select(terms, folding, seed)

    found = selection.found
    covariates = list(filter(reasons.is_covariate, found))
    model = Unshrunk(
        [name for name in found + ["previous"] * selection.is_crossed if name != INDIVIDUAL],
        freed=[name for name in covariates if not selection.steps[name].strength[0]],
    )
    # It predicts tied events in the file's order, as every model does, but its effects do not rest on that.
    fitted: Any = model.fit_encoded(as_rows(filled) if are_tied(data).any() else folding.data, None, seed)
    fitted.training.data, fitted = folding.data, fitted.annotated(reading=reading)
    effects, noun = reasons.described_effects(fitted, selection), _noun(kind, reading, data.vocabulary)
    unit = (("sequence", "group"), ("passage", "sequence"))[kind == "text"][bool(folding.has_groups)]
    curves = [term_of(each.name) for each in tried if each.bends]
    # What was set aside is not adjusted for either.
    kept = {name: whole.covariate(name) for name in whole.covariate_names if term_of(name) not in aside}
    largest = consequences(whole.replaced(covariates=kept or None), covariates, fitted, seed)
    paragraphs = [
        [
            *reasons.what_matters(selection, effects, noun, unit),
            *(remark for remark in remarks if remark.subject in aside + found),
            *(Finding("covariate_changes", term_of(name), count=data.lag) for name in data.paths),
        ],
        *(
            [*largest.get(term, ()), *reasons.differences(term, effects, found, term in curves)]
            for term in covariates
        ),
        reasons.how_far_back(selection, noun, unit),
        reasons.method(selection, folding, whole, sample, source),
    ]
    vocabulary = whole.vocabulary
    run = {
        "kind": kind,
        "vocabulary": {"symbols": len(vocabulary.symbols), "unit": vocabulary.unit, "end": vocabulary.end},
        "sequences": len(sample),
        "tokens": len(sample.tokens),
        "sampled": len(sample.tokens) < len(whole.tokens),
        "seed": seed,
        "covariates_found": covariates,
        "reading": dict(reading),
        "versions": dict(versions()),
    }
    findings = finding_table(paragraphs)
    evidence = _evidence(found, selection.memory, effects) | summary
    table = _table(selection.steps | dict.fromkeys(aside, Step(MISSING, math.nan)), "term")
    return Explanation(table, prose(findings), evidence, run, fitted, findings=findings)


def _sampled(whole: Encoded, work: float, seed: int) -> tuple[Encoded, Encoded]:
    """As much as the work allows, and the same with its open cases shared out."""
    crowding = max(1, (len(TERMS) + len(offered(whole)) + len(whole.paths)) / USUAL_TERMS)
    steps = work / (min(len(whole.vocabulary), MOST_SYMBOLS + 2) + TOKEN_COST) / crowding
    shared = shared_out(whole, seed)
    if len(shared.tokens) <= steps:
        return whole, shared
    sample = whole.sample(seed, steps=int(steps * len(whole.tokens) / len(shared.tokens)))
    return sample, shared_out(sample, seed)


def _remarks(terms: Terms, data: Encoded) -> Iterator[Finding]:
    """On each covariate that only names the groups, or has a level that settles whether a symbol occurs."""
    from seqprob.explain.covariates import giveaways

    for covariate in (each for each in terms.coding.covariates if each.lag is None):
        name, levels = term_of(covariate.name), input_keys(terms.coding.values(data, covariate.name))
        groups = input_keys(data.groups or range(len(data)))
        if covariate.mean is None and is_constant(levels, groups) and is_constant(groups, levels):
            yield Finding("covariate_names_groups", name)
        elif own := max(giveaways(covariate, terms.coding, data), key=lambda g: g.is_suspect, default=None):
            details = {"level": own.level, "outcome": terms.word(own.outcome), "is_always": own.is_always}
            claim = "covariate_set_aside" if own.is_suspect else "covariate_excludes"
            yield Finding(claim, name, count=own.sequences, details=details)


def _evidence(found: list[str], depths: Sequence[Step], effects: pd.DataFrame) -> dict[str, pd.DataFrame]:
    effects = effects[effects["is_sure"]].drop(
        columns=["previous", "place", "is_sure", "is_stay", "is_named"]
    )
    telling = effects[(effects["term"] != "previous") | (found == ["previous"])]
    strongest = telling.groupby("term").head(SHOWN_EFFECTS)
    tables = {
        "memory": _table(dict(enumerate(depths, 1)), "steps_back").drop(columns="within").reset_index(),
        "effects": strongest.sort_values("term", key=lambda terms: terms.map(found.index), kind="stable"),
        "differences": effects[~effects["term"].isin(TERMS)],
    }
    return {name: table.reset_index(drop=True) for name, table in tables.items() if len(table)}


def _table(steps: Mapping[Any, Step], name: str) -> pd.DataFrame:
    import pandas as pd

    rows = [(s.gain.mean, s.gain.error, s.p_value, s.found, s.gain.margin, s.within) for s in steps.values()]
    columns = ["gain", "gain_se", "p_value", "found", "gain_margin", "within"]
    return pd.DataFrame(rows, pd.Index(list(steps), name=name), columns)


def _noun(kind: str, reading: Mapping[str, Any], vocabulary: Vocabulary) -> str:
    """What the user calls a symbol. A column's name serves only if it is sure to read as a noun."""
    if (column := str(reading.get("symbol", "")).lower()) in NOUNS:
        return column
    if kind == "panel":
        return "state"
    return "event" if column else "word" if vocabulary.unit == "word" else "symbol"
