"""The names of the terms."""

TERMS = ("previous", "history", "position", "duration", "seen", "recency", "repeat")


def term_of(covariate: str) -> str:
    """A covariate is a term by its own name, unless a term of the prefix has that."""
    return f"{covariate} (covariate)" if covariate in TERMS else covariate
