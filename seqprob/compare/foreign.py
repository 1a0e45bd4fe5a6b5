"""What to tell a user who enters another library's model, or a function, as it is."""

from typing import Any

# By the library of one of the object's classes. The first that applies is used.
RECIPES = {
    "transformers": "is a model of transformers. Enter it by its name or its folder: sp.Pretrained(name).",
    "torch": "is a torch module. To train and rank it, enter sp.TorchModel(build), where build(outcomes) "
    "makes a new module that takes (rows, steps) ids to (rows, steps, outcomes) logits. If it is trained "
    "already, enter sp.Scorer(function), with a function from a list of sequences to their "
    "log-probabilities.",
    "hmmlearn": "is a model of hmmlearn. Fit it, and enter "
    "sp.Scorer(lambda rows: [model.score(np.reshape(row, (-1, 1))) for row in rows]). It predicts no end, so "
    "give the study its lists of integers as sp.Corpus(rows, end=False). Or let the study fit one: "
    "sp.HMM(states=n).",
}


def refusal(name: object, entry: Any) -> str:
    kind = entry if isinstance(entry, type) else type(entry)
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    called = kind.__name__ if name is None else name
    if recipe := next((words for library, words in RECIPES.items() if library in libraries), None):
        return f"{called} {recipe}"
    if callable(entry) and not isinstance(entry, type):
        return (
            f"{getattr(entry, '__name__', called) if name is None else name} is a function. If it takes a "
            "list of sequences to their log-probabilities, enter sp.Scorer(function). If it builds a torch "
            "module, enter sp.TorchModel(build)."
        )
    shown = name if name is not None else getattr(entry, "__name__", None) or f"{entry!r:.60}"
    return f"{shown} is no model or fitted distribution. Write one as a call: NGram(n=3)."


def is_from_another_library(entry: Any) -> bool:
    return any(base.__module__.partition(".")[0] in RECIPES for base in type(entry).__mro__)
