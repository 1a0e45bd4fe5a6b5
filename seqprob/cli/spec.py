"""A model written as a Python call, such as `search(hmm(), states=[8, 32])`: parsed, and never evaluated."""

import ast
import inspect
import re
import warnings
from difflib import get_close_matches
from typing import Any

import seqprob
from seqprob.model import Model
from seqprob.utils.errors import SeqprobError

_CONSTANTS = {"true": True, "false": False, "none": None}
_LONGEST_RANGE = 100
_PATH = r"[A-Za-z_]\w*([-/.][A-Za-z_]\w*)+"  # such as distilbert/distilgpt2 or names.seqprob


def parse_spec(spec: str) -> Model:
    """Class names take any letter case. A setting that is one word needs no quotes."""
    try:
        with warnings.catch_warnings(action="ignore"):  # SyntaxWarnings about odd literals
            tree = ast.parse(spec.strip(), mode="eval").body
        if not isinstance(tree, ast.Call | ast.Name) or not isinstance(model := _value(tree, False), Model):
            raise SeqprobError("write a model's name and its settings, as in 'ngram(n=5)'.")
    except SeqprobError as error:
        raise SeqprobError(f"In the model {spec!r:.200}: {error}") from None
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = (
            error.msg if isinstance(error, SyntaxError) else "it is nested too deeply, or is not valid text"
        )
        raise SeqprobError(
            f"Cannot read the model {spec!r:.200} ({reason}). Write it like 'ngram(n=5)'."
        ) from None
    return model


def parse_named_specs(specs: list[str]) -> dict[str, Model]:
    """Each is `SPEC`, or `NAME=SPEC` to choose the name of its row."""
    models: dict[str, Model] = {}
    for spec in specs:
        named = re.fullmatch(r"\s*([^=(\s][^=(]*)=(.*)", spec, re.DOTALL)
        model = parse_spec(named[2] if named else spec)
        name = named[1].strip() if named else str(model)
        if name in models:
            raise SeqprobError(
                f"The model {name} is listed twice. Drop one, or name them: --model NAME=SPEC."
            )
        models[name] = model
    return models


def model_classes() -> dict[str, type]:
    public = (kind for kind in vars(seqprob).values() if isinstance(kind, type) and issubclass(kind, Model))
    return {kind.__name__.lower(): kind for kind in public if not inspect.isabstract(kind)}


def _value(node: ast.expr, in_setting: bool) -> Any:
    """A bare word is a string in a named setting (`architecture=transformer`), and a model elsewhere."""
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.List(items) | ast.Tuple(items):
            return [_value(item, in_setting) for item in items]
        case ast.Name(word) if word.lower() in _CONSTANTS:
            return _CONSTANTS[word.lower()]
        case ast.Name(word):
            return word if in_setting else _build(word, [], {})
        case ast.BinOp(ast.Name(first), ast.Sub(), ast.Name(second)):
            return f"{first}-{second}"
        case ast.BinOp() | ast.Attribute() if re.fullmatch(_PATH, path := ast.unparse(node).replace(" ", "")):
            return path
        case ast.Call(ast.Name("range"), arguments, []):
            return _range([_value(argument, True) for argument in arguments])
        case ast.Call(ast.Name(name), arguments, keywords) if all(keyword.arg for keyword in keywords):
            settings = {str(keyword.arg): _value(keyword.value, True) for keyword in keywords}
            if len(settings) < len(keywords):
                raise SeqprobError(f"{name} has the same setting twice; keep one.")
            takes_words = name.lower() == "pretrained"
            return _build(name, [_value(argument, takes_words) for argument in arguments], settings)
    raise SeqprobError(
        f"{ast.unparse(node):.60} is not a number, a word, a quoted string, a list, a range or a model."
    )


def _range(arguments: list[Any]) -> list[int]:
    if 1 <= len(arguments) <= 3 and set(map(type, arguments)) == {int} and arguments[2:] != [0]:
        values = range(*arguments)
        if not values[_LONGEST_RANGE:]:
            return list(values)
    raise SeqprobError(f"a range takes whole numbers and gives up to {_LONGEST_RANGE}, as in range(2, 7).")


def _build(name: str, arguments: list[Any], settings: dict[str, Any]) -> Model:
    classes = model_classes()
    kind = classes.get(name.lower().replace("_", ""))
    if kind is None:
        guess = "".join(f"Did you mean {close}? " for close in get_close_matches(name.lower(), classes, 1))
        raise SeqprobError(f"there is no model {name!r}. {guess}The models are {', '.join(sorted(classes))}.")
    signature = inspect.signature(kind)
    try:
        signature.bind(*arguments, **settings)
    except TypeError as error:
        takes = (
            f"Its settings are {', '.join(signature.parameters)}" if signature.parameters else "It has none"
        )
        raise SeqprobError(f"wrong settings for {kind.__name__} ({error}). {takes}.") from None
    try:
        return kind(*arguments, **settings)
    except OverflowError:
        raise SeqprobError(f"a setting of {kind.__name__} is far too large.") from None
