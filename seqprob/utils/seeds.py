"""One tree of seeds, so that no two fits of a study share their random numbers.

The repeats are its roots. Under each hang the folds, and under each fit the members of a mixture.
"""

from enum import IntEnum

import numpy as np


class Branch(IntEnum):
    FOLD = 1
    MEMBER = 2


def root_seeds(seed: int, repeats: int) -> list[int]:
    """Consecutive integers, so that `model.fit(seed=...)` reproduces a study's fit."""
    return list(range(seed, seed + repeats))


def child_seed(seed: int, branch: Branch, number: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(branch, number)).generate_state(1)[0])
