"""Roughly how many seconds of one core a fit takes. Good to a factor of two or three.

It orders the work, shares out a deadline and warns of a long study. Only under a deadline can it change a
result.
"""

from contextlib import suppress

from seqprob.data.encoded import Encoded
from seqprob.model import TRIAL_SHARE, Contender, Model
from seqprob.models.bayes import BayesianHMM, BayesianMarkov
from seqprob.models.combining import Search
from seqprob.models.combining.wrapper import Wrapper
from seqprob.models.counts import Empirical, Markov, NGram
from seqprob.models.hmm.fitting import DEFAULT_STATES, HiddenStateModel
from seqprob.models.loglinear import LogLinear
from seqprob.models.neural.architecture import Architecture, Schedule
from seqprob.models.neural.families import LanguageModel
from seqprob.models.neural.model import BYTES_PER_PARAMETER
from seqprob.models.neural.settings import TrainingSettings
from seqprob.utils.errors import SeqprobError
from seqprob.utils.memory import bounds

UNKNOWN_COST = 10.0  # of any other model that needs a numerical library


def cost(model: Contender | None, train: Encoded) -> float:
    tokens, outcomes = len(train.tokens), len(train.vocabulary)
    if not isinstance(model, Model):
        return 0.0
    if isinstance(model, Wrapper) and model.members:
        costs = [cost(member, train) for member in model.members]
        has_trials = isinstance(model, Search) and len(costs) > 2 and model.libraries
        return TRIAL_SHARE * sum(costs) + max(costs) if has_trials else sum(costs)
    match model:
        case Empirical():
            return 1e-6 * tokens
        case Markov():
            return 1.5e-7 * tokens * (model.order + 1)
        case NGram():
            return 2e-7 * tokens * min(model.n, 20)
        case LogLinear():
            return 2 + 5e-6 * tokens * outcomes
        case HiddenStateModel():
            states = model.states or DEFAULT_STATES
            if _is_too_large(states**2):
                return 0.0
            return model.iterations * (0.004 + 3e-11 * tokens * (states + 32) ** 2)
        case BayesianMarkov() | BayesianHMM() if model.method == "svi":
            return 2 + 2e-5 * tokens
        case LanguageModel():
            with suppress(SeqprobError):  # the fit will say why
                architecture, schedule = model.blueprint(train)
                if _is_too_large(architecture.size(outcomes)):
                    return 0.0
                seconds = 2 + epoch_cost(architecture, schedule, train) * schedule.epochs
                return min(seconds, model.max_seconds or seconds)
        case TrainingSettings():
            return model.max_seconds or UNKNOWN_COST + 2e-3 * tokens * model.epoch_scale
    return UNKNOWN_COST if model.libraries else 0.0


def _is_too_large(parameters: int) -> bool:
    """Such a fit is refused at once."""
    return BYTES_PER_PARAMETER * parameters > min(bounds()).size


def epoch_cost(architecture: Architecture, schedule: Schedule, train: Encoded) -> float:
    outcomes = min(len(train.vocabulary), schedule.negative_samples or len(train.vocabulary))
    return len(train.tokens) * (2.5e-5 + 1e-10 * architecture.size(outcomes))
