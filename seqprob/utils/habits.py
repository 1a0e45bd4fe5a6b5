"""Errors that show seqprob's way to someone who wrote a name or a call from scikit-learn or hmmlearn."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, NoReturn, TypeVar, cast

from seqprob.utils.errors import SeqprobError

Function = TypeVar("Function", bound=Callable[..., Any])

# The names that one setting goes by, here and elsewhere.
SYNONYMS = (
    ("states", "classes", "clusters", "n_components", "n_states", "n_clusters"),
    ("iterations", "epochs", "steps", "n_iter", "max_iter"),
    ("restarts", "n_init"),
    ("pseudocount", "alpha"),
    ("hidden", "width", "hidden_size", "d_model"),
    ("layers", "num_layers"),
    ("learning_rate", "lr"),
    ("seed", "random_state"),
    ("n", "n_samples"),
    ("train", "X"),
)
# By the name of an attribute or an argument that is not ours.
OUR_WAY = {
    **{name: f"Use RNN(cell={name.lower()!r})." for name in ("LSTM", "GRU")},
    **dict.fromkeys(("CategoricalHMM", "MultinomialHMM"), "Use HMM(states=...)."),
    **dict.fromkeys(("order", "n"), "Markov takes an order, and NGram takes n, which is the order plus one."),
    **dict.fromkeys(("random_state", "seed"), "The seed goes to the fit, as in fit(train, seed=0)."),
    **dict.fromkeys(("startprob_", "transmat_", "emissionprob_"), "Use tables()."),
    "fit": "It is fitted already, and never changes. Call fit on the model, as in Markov().fit(train).",
    "predict": "Use predict_next(prefix) for the next symbol, greedy(given=inputs) for the outputs of a "
    "conditional model, or viterbi(sequences) for an HMM's states.",
    "predict_proba": "Use predict_next(prefix) for the next symbol, or posterior(sequences) for an HMM's "
    "states.",
    "decode": "Use viterbi(sequences) for an HMM's states.",
    "score": "Use evaluate(test) for the total and the loss per token, or log_prob(sequences) for each.",
    "score_samples": "Use log_prob(sequences).",
    "generate": "Use sample(n).",
    "lengths": "For hmmlearn's (X, lengths), pass one list: np.split(X[:, 0], np.cumsum(lengths)[:-1]).",
    "y": "For inputs and their labels, pass Corpus(labels, given=inputs).",
}


class NoSuchName(SeqprobError, AttributeError):
    """It is an `AttributeError` too, which `hasattr` and `pickle` rely on."""


class WrongCall(SeqprobError, TypeError):
    """The arguments do not suit the function."""


def refuse_name(owner: Any, name: str, advice: str = "") -> NoReturn:
    """For a `__getattr__`. Python adds its own guess at a misspelling."""
    if hasattr(type(owner), name):  # a property failed, so let its own error out
        object.__getattribute__(owner, name)
    what = owner.__name__ if inspect.ismodule(owner) else type(owner).__name__
    raise NoSuchName(" ".join(f"{what} has no attribute {name!r}. {advice} {OUR_WAY.get(name, '')}".split()))


def check_call(
    what: str, method: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any], *habits: str
) -> None:
    """`habits` name what a further positional argument may have been meant as."""
    signature = inspect.signature(method)
    try:
        signature.bind(None, *args, **keywords)
    except TypeError as error:
        taken = list(signature.parameters)[1:]
        wrong = [name for name in keywords if name not in taken]
        fault = f"{what} has no argument {wrong[0]!r}." if wrong else f"Wrong call of {what}: {error}."
        ours = [name for group in SYNONYMS if set(wrong[:1]) & set(group) for name in group if name in taken]
        meant = wrong[:1] or habits * (len(args) > 1)
        advice = [f"Use {ours[0]}=."] if ours else [OUR_WAY[name] for name in meant if name in OUR_WAY]
        raise WrongCall(" ".join([fault, *advice, f"It takes {', '.join(taken) or 'none'}."])) from None


def checking_calls(*habits: str) -> Callable[[Function], Function]:
    """A decorator that puts a method's arguments through `check_call`."""

    def decorate(method: Function) -> Function:
        @wraps(method)
        def checked(self: Any, *args: Any, **keywords: Any) -> Any:
            check_call(method.__name__, method, args, keywords, *habits)
            return method(self, *args, **keywords)

        return cast(Function, checked)

    return decorate
