"""Checks on settings, worded the same way for every family."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from seqprob.utils.errors import SeqprobError
from seqprob.utils.memory import exceeded_bound, gibibytes


def check_int(name: str, value: object, minimum: int = 1, *, optional: bool = False) -> None:
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise SeqprobError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def check_number(
    name: str,
    value: object,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    optional: bool = False,
) -> None:
    if value is None and optional:
        return
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    limits = {
        f"at least {at_least}": None if at_least is None else number >= at_least,
        f"above {above}": None if above is None else number > above,
        f"at most {at_most}": None if at_most is None else number <= at_most,
        f"below {below}": None if below is None else number < below,
    }
    if not math.isfinite(number) or False in limits.values():
        wanted = " and ".join(limit for limit, met in limits.items() if met is not None)
        kind = f"a finite number {wanted}" if wanted else "a finite number"
        raise SeqprobError(f"{name} must be {kind}, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise SeqprobError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_flag(name: str, value: object) -> None:
    check_choice(name, value, (True, False))


def check_limit(what: str, size: int, limit: int, unit: str, fix: str) -> None:
    """Refuse a request that is above one of the limits in the manual's table."""
    if size > limit:
        raise SeqprobError(f"{what} is {size:,}, which is above the limit of {limit:,} {unit}. {fix}")


def require_memory(size: float, what: str, fix: str) -> None:
    """Refuse at once a request for `size` bytes that this process could never hold."""
    if bound := exceeded_bound(size):
        raise SeqprobError(f"{what} needs about {gibibytes(size)} of memory, and {bound}. {fix}")
