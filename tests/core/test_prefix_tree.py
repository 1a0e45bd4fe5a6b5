from collections import Counter

import numpy as np
import pytest

from seqprob.data.prefix_tree import build_prefix_tree
from seqprob.utils.arrays import offsets_of


@pytest.mark.parametrize("seed", range(20))
def test_nodes_are_the_distinct_prefixes_with_their_weights(seed):
    rng = np.random.default_rng(seed)
    rows = [tuple(rng.choice([0, 1, 256], rng.integers(5)).tolist()) for _ in range(rng.integers(1, 25))]
    weights = rng.random(len(rows))
    tokens = np.array([token for row in rows for token in row], dtype=np.int32)
    tree = build_prefix_tree(tokens, offsets_of(np.array([len(row) for row in rows])), weights)

    expected = Counter()
    for row, weight in zip(rows, weights, strict=True):
        for length in range(1, len(row) + 1):
            expected[row[:length]] += weight
    prefixes = []
    for parent, outcome in zip(tree.parents, tree.outcomes, strict=True):
        prefixes.append((*(prefixes[parent] if parent >= 0 else ()), outcome))

    assert prefixes == sorted(expected, key=lambda prefix: (len(prefix), prefix))
    assert tree.weights == pytest.approx([expected[prefix] for prefix in prefixes])
    assert [prefixes[node] for node in tree.token_nodes] == [r[: i + 1] for r in rows for i in range(len(r))]
    assert np.diff(tree.levels).tolist() == list(Counter(map(len, prefixes)).values())
