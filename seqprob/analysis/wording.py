"""Numbers as the checks and the verdict write them."""

from seqprob.base.text import percent


def precise_percent(share: float) -> str:
    """With two or three significant figures, so that small or close shares can be told apart."""
    return percent(share) if share > 0.99 else f"{100 * share:.{3 if share >= 0.1 else 2}g}%"
