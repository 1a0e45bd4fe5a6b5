"""`explain`: what drives some sequences, on its own or as the opening of a study."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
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
from seqprob.data.kind import kind_of
from seqprob.data.vocabulary import Vocabulary
from seqprob.explain import reasons
from seqprob.explain.folds import (
    FEWEST_OBSERVATIONS,
    Folding,
    out_of_fold,
    with_commonest,
    without_gaps,
)
from seqprob.explain.selection import Step, memory, select
from seqprob.findings.record import Finding, finding_table, prose
from seqprob.inference.unfinished import shared_out
from seqprob.io.writing import PathLike, checked_path
from seqprob.metrics.paired import Estimate, gain
from seqprob.models.covariates import offered
from seqprob.models.loglinear.model import LogLinear, terms_for
from seqprob.models.loglinear.names import TERMS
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

    Args:
        fitted: The `LogLinear` model of the terms that were found, fitted. Its `effects` has the odds ratios.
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
        return f"{self.summary}\n\n{self.table.to_string(float_format='{:.4f}'.format)}"


def explain(data: Sequences, *, seed: int = 0) -> Explanation:
    """Find which of `LogLinear`'s terms, and of the corpus's covariates, drive the sequences.

    Terms enter in order of their cross-validated gain, for as long as the best one's gain is significant.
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
    if corpus.given is not None and not offered(corpus):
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
    scores: Mapping[tuple[str, ...], Floats]  # of each validation token, under these terms
    is_sampled: bool = False


def explain_study(job: Job, reading: Mapping[str, Any], effort: str) -> Explained:
    """One split's test data is left alone. Folds test on all the data, so then all of it is explained."""
    plan, share = job.plan, min(EFFORTS[effort], (job.seconds or math.inf) / SECONDS)
    data, source = plan.train, "the data"
    if len(plan.folds) == 1:
        data, source = Encoded.join([data, plan.folds[0].valid]), "the training and validation data"
    with warnings.catch_warnings(action="ignore", category=SeqprobWarning):  # the rows have given them
        why = _explained(data, plan.kind, reading, job.seed, WORK * share, source)
        found = tuple(why.table.index[why.table["found"]])
        if plan.has_gaps or not (found and why.fitted.vocabulary == plan.vocabulary):
            return Explained(why, {})
        folds = [(fold.train.sample(job.seed, steps=why.run["tokens"]), fold.valid) for fold in plan.folds]
        scores = {
            terms: out_of_fold(LogLinear(terms), folds, plan.valid, job.seed)
            for terms in dict.fromkeys([found, (), ("previous",)])
        }
    return Explained(why, scores, any(len(fold.train.tokens) > why.run["tokens"] for fold in plan.folds))


def beside_the_best(explained: Explained, ranking: Ranking) -> Explanation:
    can_compare = explained.scores and ranking.finished
    return _with_findings(explained.why, _against_the_best(explained, ranking) if can_compare else [])


def _against_the_best(explained: Explained, ranking: Ranking) -> list[Finding]:
    best, seen = ranking.best, ranking.plan.valid
    (found, own), top = next(iter(explained.scores.items())), ranking.valid[best]
    lead = gain(top, own, seen)
    if not lead.is_clear_gain:
        return [Finding("terms_suffice", best.name, lead)]
    shares, details = [], {"is_sampled": explained.is_sampled}
    for name, terms in (("symbol frequencies", ()), ("a first-order chain", ("previous",))):
        possible = gain(top, explained.scores[terms], seen)
        if possible.is_clear_gain and possible.mean > lead.mean and terms != found:
            share = Estimate(1 - lead.mean / possible.mean)
            shares.append(Finding("terms_share", best.name, share, name, details=details))
    return shares or [Finding("terms_behind", best.name, lead)]


@one_thread()
def _explained(
    whole: Encoded, kind: str, reading: Mapping[str, Any], seed: int, work: float, source: str
) -> Explanation:
    known = without_gaps(whole, seed)
    known = shared_out(known, seed).until_absorbed()
    data = with_commonest(known, MOST_SYMBOLS)
    if kind == "text" and len(whole) < FEWEST_OBSERVATIONS:  # too few texts to compare by a covariate
        data = data.without_input()
    crowding = max(1, (len(TERMS) + len(offered(data))) / USUAL_TERMS)
    data = data.sample(seed, steps=int(work / (len(data.vocabulary) + TOKEN_COST) / crowding))
    terms = terms_for(LogLinear(), data)
    if kind == "text":  # its blocks begin anywhere, so a position in them means nothing
        terms = replace(terms, names=[name for name in terms.names if name != "position"])
    folding = Folding.of(data, FOLDS, seed)
    selection, depths = select(terms, folding, seed), memory(folding, seed)

    found = selection.found
    fitted: Any = LogLinear(found).fit_encoded(folding.data, None, seed).annotated(reading=reading)
    effects, noun = reasons.sure_effects(fitted), _noun(kind, reading, data.vocabulary)
    paragraphs = [
        reasons.what_matters(selection, effects, noun),
        *(reasons.differences(term, effects) for term in found if term not in TERMS),
        reasons.how_far_back(depths, found, noun),
        reasons.method(selection, folding, whole, known, source),
    ]
    vocabulary = whole.vocabulary
    run = {
        "kind": kind,
        "vocabulary": {"symbols": len(vocabulary.symbols), "unit": vocabulary.unit, "end": vocabulary.end},
        "sequences": len(data),
        "tokens": len(data.tokens),
        "sampled": len(data.tokens) < len(known.tokens),
        "seed": seed,
        "covariates_found": [name for name in found if name not in TERMS],
        "reading": dict(reading),
        "versions": dict(versions()),
    }
    findings, evidence = (
        finding_table(paragraphs),
        _evidence(found, depths, effects) | data_summary(whole, kind),
    )
    return Explanation(
        _table(selection.steps, "term"), prose(findings), evidence, run, fitted, findings=findings
    )


def _evidence(found: list[str], depths: Sequence[Step], effects: pd.DataFrame) -> dict[str, pd.DataFrame]:
    effects = effects.drop(columns=["previous", "is_stay", "is_named"])
    telling = effects[(effects["term"] != "previous") | (found == ["previous"])]
    strongest = telling.groupby("term").head(SHOWN_EFFECTS)
    tables = {
        "memory": _table(dict(enumerate(depths, 1)), "steps_back").reset_index(),
        "effects": strongest.sort_values("term", key=lambda terms: terms.map(found.index), kind="stable"),
        "differences": effects[~effects["term"].isin(TERMS)],
    }
    return {name: table.reset_index(drop=True) for name, table in tables.items() if len(table)}


def _table(steps: Mapping[Any, Step], name: str) -> pd.DataFrame:
    import pandas as pd

    rows = [(s.gain.mean, s.gain.error, s.p_value, s.found, s.gain.margin) for s in steps.values()]
    columns = ["gain", "gain_se", "p_value", "found", "gain_margin"]
    return pd.DataFrame(rows, pd.Index(list(steps), name=name), columns)


def _noun(kind: str, reading: Mapping[str, Any], vocabulary: Vocabulary) -> str:
    """What the user calls a symbol. A column's name serves only if it is sure to read as a noun."""
    if column := str(reading.get("symbol", "")).lower():
        return column if column in NOUNS else "event"
    return "state" if kind == "panel" else "word" if vocabulary.unit == "word" else "symbol"
