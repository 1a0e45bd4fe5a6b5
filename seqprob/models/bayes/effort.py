"""How much inference a fit does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    draws: int
    chains: int
    steps: int
