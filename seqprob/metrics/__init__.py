"""Likelihood, paired differences, bounds, novelty and accuracy, as plain functions."""
