"""How much inference a fit does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """The settings of `BayesianModel` with these names, once their defaults are filled in."""

    draws: int
    chains: int
    steps: int
