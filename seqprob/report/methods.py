"""A paragraph on the methods of one run, for a paper. Each sentence depends on what the run recorded."""

from __future__ import annotations

from collections.abc import Iterator

from seqprob.findings.headlines import rows_of
from seqprob.findings.wording import PHRASES
from seqprob.report.blocks import Block, Section
from seqprob.report.first_screen import data_in_words
from seqprob.report.record import ExplanationRecord, Record, StudyRecord, explanation_of
from seqprob.utils.text import counted, listed, percent, plural

SPLITS = {
    "random": "at random",
    "rows": "at random, by whole rows",
    "grouped": "at random, by whole groups",
    "similarity": "at random, with near-copies kept together",
    "chronological": "in order of time",
    "contiguous": "in contiguous stretches",
    "given": "beforehand",
}
# The findings whose own sentences say how the data was treated.
TREATMENTS = (
    *("weights_rows", "weights_sampling", "weights_fractions", "gaps", "open_cases", "fitted_before"),
    "covariate_changes",
    *("stopped", "data_sampled", "fit_limited", "rare_symbols", "groups", "steps_used", "covariates_untried"),
)


def methods_section(results: Record) -> Section:
    run = results.run
    tool = f"seqprob {run['versions']['seqprob']} (seed {run['seed']})"
    sentences = [f"We used {tool} to analyse {data_in_words(results)}."]
    if isinstance(results, StudyRecord):
        sentences += [*_comparison(results), *_treatments(results)]
    if (why := explanation_of(results)) is not None:
        sentences += [*_explanation(why), *_treatments(why)]
    yield Block("text", " ".join(sentences))


def _comparison(results: StudyRecord) -> Iterator[str]:
    run, table = results.run, results.table
    folds, how = len(run["data"]), SPLITS.get(run["split"], run["split"])
    if run.get("distinct"):
        yield "Duplicate sequences were dropped first."
    if run["weights"] == "counts":
        yield "Weights counted as repeats of a sequence."
    if folds > 1:
        yield (
            f"The data was divided {how} into {folds} folds for cross-validation. Each was tested once, with "
            "the rest as training and validation data."
        )
    else:
        tokens = [part["tokens"] for part in run["data"][0].values()]
        shares = listed([percent(each / sum(tokens)) for each in tokens])
        yield f"The training, validation and test parts held {shares} of the tokens."
        given = [{"valid": "validation"}.get(part, part) for part in run["given"]]
        yield (
            f"The {given[0]} part was set beforehand, and the rest divided {how}."
            if len(given) == 1
            else f"They were divided {how}."
        )
    if not (names := list(table.index[table["error"].isna()])):
        return
    ends = ", with the end of a sequence as a token" if run["vocabulary"]["end"] else ""
    yield (
        f"We scored {counted(len(names), 'model')} ({listed(names)}) by the negative log-likelihood of the "
        f"test data, in nats per token{ends}."
    )
    if "sweeps" in results.evidence:
        yield "Settings were tuned on validation data."
    if (table["role"][names] == "blend").any():
        yield "The blend mixes other models' next-symbol probabilities, with weights set on validation data."
    claims = set(results.findings["claim"])
    if "recommended" not in claims:  # nothing was chosen, or an earlier release chose by its own rule
        return
    if table["gap_margin"].iloc[1:].notna().any():
        allowance = ", with the variance multiplied by 1.5 for the folds' shared training data" * (folds > 1)
        yield (
            f"Differences between models have paired 95% intervals, from a jackknife over "
            f"{plural(run['observation'])}{allowance}; they are not corrected for the number of models."
        )
    yield (
        f"The recommended model, {table.index[table['recommended']][0]}, was chosen on the "
        f"{'out-of-fold' if folds > 1 else 'validation'} loss by a paired one-standard-error rule, which "
        "prefers fewer parameters."
    )
    if folds > 1:
        yield "Since the same scores chose it, its loss is slightly optimistic."


def _explanation(why: ExplanationRecord) -> Iterator[str]:
    for row in rows_of(why.findings):
        if row["claim"] == "method":
            tried = why.table.index[why.table["gain"].notna()]
            covariates = sum(term not in PHRASES for term in tried)
            also = f" and {counted(covariates, 'covariate')}" if covariates else ""
            sample = f"a random sample of {row['count']:,.0f} tokens from " * (row["count"] < row["total"])
            yield (
                f"To find what the next symbol depends on, {counted(len(tried) - covariates, 'term')}{also} "
                "were offered to a penalised multinomial logistic regression, by forward selection with "
                f"{row['folds']}-fold cross-validation on {sample}{row['subject']}. The tests were corrected "
                "for their number, at a family-wise level of 5%."
            )


def _treatments(results: Record) -> Iterator[str]:
    yield from results.findings["sentence"][results.findings["claim"].isin(TREATMENTS)].unique()
