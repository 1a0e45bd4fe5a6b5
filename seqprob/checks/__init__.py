"""Whether the data is a fair test, and whether a model fits it."""
