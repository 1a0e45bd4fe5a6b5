"""Fit models on one plan, and rank them by their out-of-fold scores."""
