"""Scoring, sampling and search over the three methods. Nothing here knows a family."""
