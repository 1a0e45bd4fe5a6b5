"""The sentence for each claim, as a Jinja template. A line break in a template counts as one space."""

from __future__ import annotations

import math
import string
from functools import cache
from typing import TYPE_CHECKING

from seqprob.metrics.paired import DIGITS, Estimate
from seqprob.models.covariates import GIVEN
from seqprob.utils.text import chance, counted, listed, percent, plural

if TYPE_CHECKING:
    from jinja2 import Template

PIECES = {  # that several templates share, as $name
    "gap": "{{ estimate }} nats per token (95% interval)",
    "input": "the {{ 'covariates' if covariates > 1 else 'covariate' if covariates else 'input' }}",
    "adds": "{{ 'add' if covariates > 1 else 'adds' }}",
    "it": "{{ 'them' if covariates > 1 else 'it' }}",
    "held_out": "the {{ 'held-out' if folds > 1 else 'validation' }} data",
    "gives_up": """{% if estimate.margin >= 0 %}, which {{ 'is tied with ' ~ against ~ ': the gap is' if
        estimate.tied else 'gives up' if estimate.mean > 0 else 'on the test data is ahead by' }}
        {{ estimate }} nats per token (95% interval){% endif %}.""",
    "recent": "Going by the last few {{ noun|plural }} alone,",
    "ratio": "{{ estimate.mean|ratio }}",
    "reach": """of the sequences {{ 'ever ' if not horizon }}reach
        {{ outcome }}{{ ' within ' ~ horizon|counted('step') if horizon }}""",
    "interval": "(95% interval {{ low|ratio }} to {{ high|ratio }})",
    "shares": """{{ context }}, {{ outcome }} comes next {{ share|percent }} of the time
        ({{ share|cases(count, total) }}), against {{ other_share|percent }}
        ({{ other_share|cases(other_count, other_total) }})""",
    "share": "{{ share|percent }} of the time ({{ share|cases(count, total) }})",
    "other": "{{ other_share|percent }} ({{ other_share|cases(other_count, other_total) }})",
    "follows": """{{ place.removeprefix('after ') ~ ' is followed by ' ~ outcome if place.startswith('after ')
        else outcome ~ (' comes first' if place else ' comes next') }}""",
    "elsewhere": "when it is {{ 'not' if against == 'its mean' else against }}",
    "adjusted": "{% if adjusted %}, adjusted for {{ adjusted|map('term')|listed }}{% endif %}",
    "terms": "{{ subjects|map('term', noun, unit)|listed }}",
    "any_term": "{{ subjects|map('term', noun, unit)|listed('or') }}",
}

VERDICT = {
    "stored": "{{ text }}",
    "nothing_fitted": "No model could be fitted. The reason for each is in its row.",
    "none_ranked": """Every model found a test sequence impossible, so none can be ranked. Add a smoothed
        model.""",
    "only_model": "{{ subject }} is the only model that was fitted, so nothing was compared.",
    "recommended": """The recommended model is {{ subject }}{{ ', a mix of others' if is_blend }}:
        {% if passed_over %}apart from {{ passed_over|listed }}, which would find most new sequences
        impossible, {% endif %}{% if against %}it is the smallest{{ ' of known size' if not sized }}, with
        {{ count|counted('parameter') }}, that keeps up with {{ against }}, the best on $held_out{% else %}it
        predicts $held_out best{{ ', though its lead there may be chance' if unsure else ', and every smaller
        model is clearly worse there' if beats_smaller }}{% endif %}.""",
    "refitted": "The study hands back {{ subject }} refitted to all the data.",
    "test_loss": """On {{ count|counted('token') ~ ' of test text' if in_blocks else count|counted('test
        sequence') }}{% if folds > 1 %} in {{ folds }} folds{% endif %}, its loss is
        {{ estimate.mean|number(3) }} nats per token (lower is better), which is like choosing each symbol
        among {{ perplexity|number(2) }} equally likely ones.""",
    "top_row_unsure": "{{ subject }} tops the table there, but with no error bar.",
    "top_row_tied": "{{ subject }} tops the table there, but the two are tied: the gap is $gap.",
    "top_row_passed_over": """{{ subject }} tops the table there, by $gap, but is passed over because it finds
        some new sequences impossible.""",
    "runner_up_tied": "The runner-up there, {{ subject }}, is tied with it: the gap is $gap.",
    "runner_up_behind": "The runner-up there, {{ subject }}, is clearly behind, by $gap.",
    "best_single": """The best single model{{ ', and the best readable one,' if is_both }} is
        {{ subject }}$gives_up""",
    "best_readable": """The best {{ 'single model, and the best readable one,' if is_both else
        'readable model' }} is {{ subject }}$gives_up""",
    "best_for_drawing": """{{ against }} cannot draw sequences or predict the next symbol. Of the models that
        can, {{ subject }} is the best.""",
    "input_unused": "No model that was fitted uses $input.",
    "input_no_twin": "What $input $adds was not measured: that takes one model, both with and without $it.",
    "input_no_time": "What $input $adds was not measured: there was no time to fit a model fully both ways.",
    "input_unsure": "There is too little test data to tell what $input $adds.",
    "input_unconfirmed": """Cross-validation{{ ' on the training and validation data' if folds == 1 }} finds
        an effect of {{ found|listed }}. The test data is too small to confirm it: there, {{ subject }} is
        tied with itself without $input, and the gap is $gap.""",
    "input_no_gain": """No gain from $input can be detected. {{ subject }} {{ 'is tied with itself' if
        estimate.tied else 'does better' }} without $it{{ ': the gap is' if estimate.tied else ', by' }}
        $gap.""",
    "input_worth": """{% filter capitalize %}$input{% endfilter %}
        {{ 'are' if covariates > 1 else 'is' }} worth $gap: {{ subject }} gains that over
        itself without $it.""",
    "novelty": """Of the sequences that the recommended model draws, {{ estimate.mean|percent }} are not in
        the training data, against {{ held_out|percent }} of the test sequences.""",
    "copied_run": """Text drawn from the recommended model copies the training text in runs of
        {{ estimate.mean|number(1) }} symbols on average, against {{ held_out|number(1) }} for the test
        text.""",
    "weights_counts": """Weights were used as counts, so a row of weight 3 is three sequences; if they are
        survey weights, use weight_kind='sampling' (--weight-kind sampling).""",
    "weights_rows": "Weights were used, and each row was held out whole.",
    "weights_sampling": "Survey weights were used, in the fits and in the losses.",
    "weights_fractions": "Weights were used, as fractional counts.",
    "gaps": """Of the {{ total|number }} symbols, {{ count|number }} ({{ (count / total)|percent }}) were not
        observed. These gaps are summed over, and assumed to be missing at random.""",
    "open_cases": """Of the {{ total|number }} sequences, {% if count > 0.5 %}about {{ count|number }} {{ 'is'
        if count < 1.5 else 'are' }} probably still open{% else %}probably none is open{% endif %}. Any whose
        end is in doubt is scored on its prefix, alike for every model.""",
    "metric": """The metric {{ subject }} averages {{ estimate.written(digits) }} over
        {{ count|counted(noun) }} of {{ model }}, against {{ held_out|written(digits) }} over the test
        data.""",
    "metric_nearer": "{{ model }} comes clearly nearer to that, with {{ estimate.written(digits) }}.",
}

EXPLANATION = {
    "nothing_found": "Nothing was found that helps to predict the next {{ noun }}.",
    "term_found": """{{ 'Then comes' if rank > 2 else 'Next comes' if rank == 2 else 'What matters most is' if
        is_largest else 'First comes' }} {{ subject|term(noun, unit) }}{% if rank == 1 %}: knowing that lowers
        the loss by {{ estimate|gain }} nats per token{% else %} ({{ estimate|gain }}){% endif %}.""",
    "term_also_found": """There is more to gain from {% for each in run %}{{ (' and ' if loop.last else ', ')
        if not loop.first }}{{ each.subject|term(noun, unit) }} ({{ each.estimate|gain }}){% endfor %}.""",
    "term_not_found": """{{ 'Beyond that, no' if any_found else 'No' }} gain can be detected from
        $any_term.""",
    "term_found_without_gain": """There is {{ 'also ' if any_gain }}an effect of $terms, though it is too
        small or too rare to lower the loss clearly.""",
    "duration_trend": """Within a sequence, the longer the present {{ noun }} has lasted, the {{ 'more' if
        rises else 'less' }} likely it is to end.""",
    "term_not_within": """With all sequences pooled, there seems to be a gain from $terms. But no test within
        the sequences bears that out, and differences between {{ unit|plural }} would have that effect.""",
    "covariate_units": """{% if against %}Since {{ subject|term }} is the same within each value of {{ against
        }}, it was{% else %}The covariate {{ subject|term }} was{% endif %} tested across {{
        count|counted('such unit' if against else unit) }}{{ ', by permuting them' if count < 50 }}{% if not
        is_found %}, and {{ 'those are too few to show an effect' if count < 7 else 'no effect can be
        detected' }}{% endif %}.""",
    "covariate_names_groups": """Since {{ subject|term }} names the groups, it counts as the differences
        between them.""",
    "covariate_changes": """Since {{ subject|term }} changes, each step is set against its value {% if count
        %}{{ count|counted('step') }} earlier{% else %}at that same step, which may be an effect of the step
        and not a cause{% endif %}.""",
    "covariate_spread": """The effect of {{ subject|term }} is spread out: no single transition differs beyond
        noise.""",
    "covariate_differs": """With {{ subject|term }}, {{ count|counted('transition') }}
        {{ 'differs' if count == 1 else 'differ' }} beyond noise.""",
    "term_effect": "For example, {{ 'at' if subject == 'position' else 'when' }} $shares otherwise.",
    "symbol_effect": """For example, a symbol that {{ context }} has $ratio times the odds $interval of {{
        'one that continues no repeat' if subject == 'repeat' else 'the average one that has occurred' }}.""",
    "level_effect": """When {{ subject|term }} is $shares when it is {{ 'not' if against == 'its mean' else
        against }}. The odds ratio$adjusted{{ ',' if adjusted }} is $ratio $interval.""",
    "adjusted_effect": """When {{ subject|term }} is {{ context }}, the odds that {{ outcome }} comes next are
        $ratio times $interval those when it is {{ against }}$adjusted. Unadjusted, it comes next {{
        share|percent }} of the time ({{ share|cases(count, total) }}), against {{ other_share|percent }} ({{
        other_share|cases(other_count, other_total) }}).""",
    "number_effect": """Raising {{ subject }} by {{ step }} multiplies the odds of {{ outcome }}{{ ' ' ~ place
        if place }} by $ratio $interval$adjusted.""",
    "number_curve": """The effect of {{ subject }} on {{ outcome }}{{ ' ' ~ place if place }} is not a
        straight line. By its range, the rate is {% for level, share, count, total in rates %}{{ '; ' if not
        loop.first }}{{ share|percent }} for {{ level }} ({{ share|cases(count, total) }}){% endfor %}.""",
    "no_memory": "$recent no memory can be detected.",
    "memory_of_one": """$recent no memory can be detected beyond the previous one{% if second_tried %}: a
        second gains {{ estimate|gain }} nats per token{% endif %}.""",
    "memory": """$recent memory goes back {{ 'at least ' if is_deepest }}{{ count }} steps{{ ', as far as can
        be detected here' if not is_deepest }}. Knowing {{ count }} and not just {{ shorter }} gains
        {{ estimate|gain }} nats per token.""",
    "terms_suffice": "No model in the study clearly beats these terms on the validation data.",
    "terms_behind": "On the validation data, {{ subject }} does clearly better than these terms.",
    "terms_share": """On the validation data, these terms{{ ', fitted on a sample,' if is_sampled }} give
        {{ run[0].estimate.mean|percent }} of what the best model, {{ subject }}, gains over
        {{ run[0].against }}{% for each in run[1:] %}, and {{ each.estimate.mean|percent }} of its gain over
        {{ each.against }}{% endfor %}; the rest is unexplained.""",
    "method": """These figures come from {{ folds }}-fold cross-validation on {% if count < total %}a random
        sample of {{ count|number }} tokens from the {{ total|number }} of {% endif %}{{ subject }}{% if count
        >= total %} ({{ count|counted('token') }}){% endif %}{% if blocks %}, cut into {{
        blocks|counted('block') }}{% elif longest %}, which holds no more than the first {{ longest|number }}
        steps of a sequence{% endif %}.""",
    "loss": """The loss is how surprised a model is by data that it has not seen, in nats per token; a token
        is a symbol{{ ', or the end of a sequence' if has_end }}. It is {{ memoryless|number(3) }} with symbol
        frequencies alone{% if any_found %}, and {{ estimate.mean|number(3) }} with the terms found{% endif
        %}. Each gain is over the terms before it, with its 95% margin, and the chance of any false finding is
        held to 5%. A term that helps to predict need not be a cause.""",
    "rare_symbols": "Symbols beyond the {{ count }} commonest are called rare, and count as one, UNKNOWN.",
    "weighted": "Shares and odds ratios are weighted, and counts are not.",
    "groups": "The independent units are the {{ count|counted('group') }}.",
    "open_steps": """Where a case may not have ended, its next step enters the shares as an expectation, and
        is not counted.""",
}

WAITS = {
    "longest_wait": """The wait that takes most time is from “{{ subject }}” to “{{ against }}”: its
        {{ count|number }} completed {{ 'waits make' if count > 1 else 'wait makes' }} up {{ share|percent }}
        of the time between events. Its median is {{ median }}, and 80% last from {{ shortest }} to
        {{ longest }}.""",
    "wait_by_pair": """On {{ count|counted('wait') }} of the test data{{ ' of one fold' if folds > 1 }},
        knowing the events on both sides {{ 'predicts a wait better than one distribution for all, by' if
        estimate.is_clear_gain else 'gives no clear gain over one distribution for all waits:' }}
        {{ estimate|gain }} nats per wait (95% interval).""",
    "wait_by_past": """Earlier events{{ ', covariates' if has_covariates }} and times
        {{ 'add' if estimate.is_clear_gain else 'give no clear gain beyond that:' }} {{ estimate|gain }}.""",
    "wait_error": """With all that, a wait is {{ past }} from its predicted median on average, against
        {{ pair }} with the two events alone and {{ nothing }} with one median for all.""",
}

# Reasons to doubt the findings before them.
CONTRAST = {
    "reach": """{% for each in run %}{{ 'When ' ~ subject ~ ' is' if loop.first else '; when it is' }}
        {{ each.details.level }}, {{ each.estimate.mean|points }}%{% if loop.first %} $reach{% endif %}{% if
        each.interval[0] >= 0 %} ({{ '95% interval ' if loop.first }}{{ each.interval|map('points')|join('
        to ') }}){% endif %}{% endfor %}.{% if is_adjusted %} Before adjustment, the shares are
        {{ run|map(attribute='details.observed')|map('percent')|listed }}.{% endif %}""",
    "reach_difference": """For {{ level }} against {{ against }}, the {{ 'adjusted ' if is_adjusted
        }}difference is {{ estimate.mean|points }} percentage points{% if low >= -1 %} ({{ low|points }} to
        {{ high|points }}){% endif %}.""",
    "levels_differ": """{% set what = 'sequences at the levels of ' ~ subject if outcome is none else
        'chances' %}{% if not p_value >= 0 %}There are too few independent units to test whether the
        {{ what }} differ.{% else %}{{ 'The ' ~ what ~ ' differ beyond noise' if p_value <= 0.05 else 'No
        difference between the ' ~ what ~ ' can be detected' }}
        (p {{ '< 0.001' if p_value < 0.001 else '= ' ~ p_value|number(3) }}).{% endif %}""",
    "time_in_state": """Of the clear differences in the time spent in a state, the largest is in
        {{ state }}: {{ steps|number(1) }} steps on average when {{ subject }} is {{ level }}, against
        {{ (steps - estimate.mean)|number(1) }} when it is {{ against }}.""",
    "transitions_differ": "The levels differ beyond noise in {{ count|counted('transition') }}.",
    "transition_differs": """{{ 'At the start' if previous is none else 'After ' ~ previous }}, {{ outcome }}
        comes next {{ share|percent }} of the time when {{ subject }} is {{ level }}, against
        {{ other|percent }} {{ 'when it is ' ~ against if against else 'otherwise' }}{% if is_adjusted %}
        (adjusted difference: {{ estimate.mean|points }} points){% endif %}.""",
    "contrast_method": """The {{ total|int|counted('sequence') }} count as
        {{ count|counted('independent group') if unit == 'group' else 'independent' }}.{% if adjusted_for %}
        The chances, steps and tests are adjusted for {{ adjusted_for|listed }}.{% endif %}""",
    "contrast_imputed": """In {{ count|number }} of them, gaps or steps still to come were imputed, as if
        missing at random.""",
    "consequence": """When {{ subject }} is {{ level }}, {{ estimate.mean|percent }} $reach, against
        {{ other|percent }} when it is {{ against }}{% if adjusted %}, adjusted for {{ adjusted|listed if
        adjusted|length < 5 else 'the other covariates' }}{% endif %}. {{ 'In a sample' if is_sampled else
        'In the data' }}, {{ count|number }} of {{ total|number }} and {{ other_count|number }} of
        {{ other_total|number }} {{ 'are seen to' if is_imputed else 'do' }}.""",
}

DOUBTS = {
    "question": "{{ text }}",
    "covariate_note": "{{ text }}",
    "stopped": """The study was stopped before its end{% if missing %}, so it lacks {{ missing|listed }}, and
        what follows is only of the other models{% endif %}. Run it again to go on from there.""",
    "may_mislead": "This ranking may mislead: see below.",
    "check_failed": "The check {{ subject }} failed. {{ text }}",
    "test_impossible": "But it found part of the test data impossible; {{ against }} does best there.",
    "top_row_ahead": """But the test data does not bear out that choice: {{ subject }} is clearly ahead there,
        by $gap. The choice was left to the validation data, so that the test loss is fair. If you take
        {{ subject }} instead, its test loss may be slightly optimistic.""",
    "not_refitted": """{{ subject }} could not be refitted to all the data, so the study hands back the first
        fold's fit. The notes say why.""",
    "unsmoothed": "Without smoothing, {{ subject }} finds some sequences impossible.",
    "input_may_hide": """An effect on a few transitions can hide in that: LogLinear's effects() lists each{{
        ', and folds=5 (--folds 5) tests on all the data' if can_fold }}.""",
    "input_not_ahead": "But it does not clearly beat {{ against }}, which ignores $input.",
    "rough_sum": "For {{ subjects|listed }} that sum is a rough estimate; see estimate_se.",
    "data_sampled": """To end in time, the study used only {{ shares|parts('data') }}, and its figures are of
        those.""",
    "fit_limited": """For lack of time, {{ subjects|listed }} had a sample of the data or a shortened
        training, so the ranking says what each model reaches in this time, and not how good it can be.""",
    "fit_skipped": "There was no time for {{ subjects|listed }}.",
    "more_time": "A higher max_seconds (--max-seconds) may give another answer.",
    "fitted_before": """{{ subject }} was fitted beforehand, wholly or in part, so it may have seen the test
        data. If it did, its scores are too good. To be sure, enter the model unfitted.""",
    "only_scores": "{{ subject }} only scores whole sequences. {{ text }}",
    "unknown_symbols": """Symbols outside the vocabulary make up {{ shares|parts('symbols') }}. They went to
        {{ subjects|listed }} as written, while the other models only had to predict that an unknown symbol
        comes, which is easier. To compare like with like, pass a vocabulary= that holds every symbol.""",
    "term_displaced": """With fewer terms in the model there was a gain from $terms, so a term that was found
        may be standing in for {{ 'one of those' if run[1:] else 'that' }}.""",
    "memory_may_reflect": "Some of it may only reflect $terms.",
    "term_or_individual": """What is gained from $terms cannot be told from differences between {{ unit|plural
        }}: the test within sequences has too little room.""",
    "covariate_set_aside": """The covariate {{ subject|term }} was set aside. {% if is_always %}All
        {{ count|number }} sequences in which it is {{ level }} hold {{ outcome }}, which a higher rate would
        not explain{% else %}None of the {{ count|number }} sequences in which it is {{ level }} holds
        {{ outcome }}, and no other difference shows{% endif %}, so it may have been recorded afterwards.""",
    "covariate_excludes": """None of the {{ count|number }} sequences in which {{ subject|term }} is {{ level
        }} holds {{ outcome }}. If it was recorded afterwards, that is no effect.""",
    "covariates_untried": """The covariates were not tried, since there are only
        {{ count|counted('sequence') }}.""",
    "steps_used": """Only {{ (count / total)|percent }} of the observed tokens were tested: those that do not
        directly follow {{ 'a gap' if has_gaps }}{{ ' or ' if has_gaps and has_ties }}{{ 'an event that shares
        its time with another' if has_ties }}.{% if has_gaps %} Earlier gaps were filled by a draw, and are
        assumed to be missing at random.{% endif %}{% if has_ties %} Tied events were put in random order.{%
        endif %}""",
}

# For the first screen: a claim's sentence without nats, and fit to be quoted alone. An empty one is left out.
BRIEF = {
    "term_effect": """{% if subject == 'position' and place %}{{ place[0]|upper }}{{ place[1:] }}, {{ outcome
        }} comes next $share at {{ level }}, against $other at other steps.{% elif subject == 'duration'
        %}When {{ level }}, {{ outcome }} comes next $share, against $other for its other durations.{% else
        %}{{ 'At' if subject == 'position' else 'When' }} {{ level }}, $follows $share, against $other
        otherwise.{% endif %}""",
    "level_effect": "When {{ subject|term }} is {{ level }}, $follows $share, against $other $elsewhere.",
    "adjusted_effect": """When {{ subject|term }} is {{ level }}, $follows $share, against $other $elsewhere.
        The odds ratio$adjusted{{ ',' if adjusted }} is $ratio $interval.""",
    "symbol_effect": """A{{ 'n' if noun[0] in 'aeiou' }} {{ noun }} that {{ context }} comes next $share{% if
        other_total > 0 %}, against $other for the others that have occurred{% endif %}.""",
    "memory": """The next {{ noun }} depends on {{ 'at least ' if is_deepest }}the last {{ count|int }}{{ ',
        as far as can be detected here' if not is_deepest }}.""",
    "memory_of_one": "$recent no memory can be detected beyond the previous one.",
    "term_or_individual": """{{ 'This' if is_beside else 'The gain from ' ~ subject|term(noun, unit) }} cannot
        be told apart from lasting differences between {{ unit|plural }}.""",
    "term_displaced": "A term that was found may be standing in for $any_term.",
    "terms_found": """What helps to predict the next {{ noun }}: {{ subjects|map('term', noun, unit)|join(';
        ') }}.""",
    "method": """Each example was picked as the clearest of many, so it may overstate, and need not be a
        cause.{% if count < total or subject != 'the data' %} The figures are of {{ subject }}{{
        ', or of a sample of it' if count < total }}.{% endif %}""",
    "test_loss": """On test data, it gives what really comes next a chance of {{ chances[0][1]|chance }}
        (geometric mean){% for name, share in chances[1:] %}{{ ', against' if loop.first else ' and' }} {{
        share|chance }} for {{ name }}{% endfor %}.""",
    "top_row_unsure": "{{ subject }} has a lower test loss, but with no error bar.",
    "top_row_tied": "{{ subject }} tops the table, but the two are tied.",
    "top_row_ahead": "But the test data does not bear out that choice: {{ subject }} does clearly better.",
    "top_row_passed_over": "{{ subject }} tops the table, but finds some new sequences impossible.",
    "runner_up_tied": "The runner-up, {{ subject }}, is tied with it.",
    "runner_up_behind": "",
    "best_single": "The best single model{{ ', and the best readable one,' if is_both }} is {{ subject }}.",
    "best_readable": "{% if not is_both %}The best readable model is {{ subject }}.{% endif %}",
    "input_unconfirmed": "The test data is too small to confirm the effect of {{ found|listed }}.",
    "input_no_gain": "On the test data, no gain from $input can be detected.",
    "input_worth": "{{ subject }} predicts the test data clearly better with $input than without.",
    "refitted": "",
}

PHRASES = {
    "previous": "the previous {}",
    "history": "what came before the previous {}",
    "position": "the position in the sequence",
    "duration": "how long the present {} has lasted",
    "seen": "which {1} have already occurred",
    "recency": "how long ago each {} last occurred",
    "repeat": "what followed the same pattern earlier in the sequence",
    "individual": "lasting differences between {2}",
}


def _term(name: str, noun: str = "", unit: str = "sequence") -> str:
    """A term by its name or, given the `noun` for a symbol, in plain words."""
    if noun and name in PHRASES:
        return PHRASES[name].format(noun, plural(noun), plural(unit))
    return "the input" if name == GIVEN else name


def _ratio(value: float) -> str:
    """An odds ratio, with two significant figures of its distance from 0 or 1, whichever is nearer."""
    if not 0 < value < math.inf:
        return "0" if value == 0 else "infinity"
    distance = min(value, abs(value - 1)) or 1
    return f"{value:,.{min(max(1 - math.floor(math.log10(distance)), 0), 6)}f}"


def _cases(share: float, count: float, total: float) -> str:
    """The counts behind a share, and a word of warning if they do not give it."""
    is_plain = total and percent(share) == percent(count / total)
    return f"{'' if is_plain else 'weighted; '}{count:,.0f} of {total:,.0f}"


def _gain(gain: Estimate) -> str:
    """A gain and its margin, with up to two more decimals than usual if the margin is small."""
    digits = DIGITS + int(0 < gain.margin < 10**-DIGITS) + int(0 < gain.margin < 10 ** -(DIGITS + 1))
    return gain._replace(margin=max(gain.margin, 10**-digits)).written(digits).replace("-", "−")


FILTERS = {
    "counted": counted,
    "percent": percent,
    "chance": chance,
    "points": lambda share: f"{100 * share:z.1f}".replace("-", "−"),
    "plural": plural,
    "term": _term,
    "ratio": _ratio,
    "gain": _gain,
    "cases": _cases,
    "listed": lambda items, last="and": listed(list(items), last),
    "number": lambda value, digits=0: f"{value:,.{digits}f}",
    "parts": lambda shares, noun: listed(
        [f"{percent(v)} of the {part} {noun}" for part, v in shares.items()]
    ),
    "written": lambda values, digits: Estimate(*values).written(digits),
}


def template(claim: str) -> Template:
    return compiled((VERDICT | EXPLANATION | CONTRAST | WAITS | DOUBTS)[claim])


@cache
def compiled(source: str) -> Template:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(undefined=StrictUndefined)  # plain text: each page escapes it in its own way
    environment.filters.update(FILTERS)
    return environment.from_string(" ".join(string.Template(source).substitute(PIECES).split()))
