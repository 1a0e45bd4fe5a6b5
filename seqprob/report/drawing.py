"""What every figure needs: axes to draw on, and its table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from seqprob.base.errors import SeqprobError
from seqprob.report.findings import Findings, Reasons
from seqprob.report.style import WIDTH, house_style

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class NothingToDraw(SeqprobError):
    """The figure does not apply to this study."""


@contextmanager
def drawing_on(ax: Axes | None) -> Iterator[Axes]:
    with house_style():
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(figsize=(WIDTH, 3.8), layout="constrained")
        yield ax


def evidence_of(results: Findings | Reasons, name: str) -> pd.DataFrame:
    if name not in results.evidence:
        raise NothingToDraw("This figure does not apply to the study's models and data.")
    return results.evidence[name]
