"""The names of the terms. They are apart from `terms`, because that imports numba."""

TERMS = ("previous", "history", "position", "duration", "seen", "recency", "repeat")
PAST = ("history", "duration", "seen", "recency", "repeat")  # those that look behind the previous symbol
INDIVIDUAL = "individual"  # a term of explanations only
SLOPE = "as it is"  # what a step in a number is compared with


def term_of(covariate: str) -> str:
    """The name of a covariate's term: its own, with a suffix if that is another term's."""
    return f"{covariate} (covariate)" if covariate in (*TERMS, INDIVIDUAL) else covariate
