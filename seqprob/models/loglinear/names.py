"""The names of the terms. They are apart from `terms`, because that imports numba."""

TERMS = ("previous", "history", "position", "duration", "seen", "recency", "repeat")


def term_of(covariate: str) -> str:
    """The name of a covariate's term: its own, with a suffix if that is one of `TERMS`."""
    return f"{covariate} (covariate)" if covariate in TERMS else covariate
