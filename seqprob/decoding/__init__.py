"""Sampling and search, written once over the three methods. Nothing here knows a model family."""
