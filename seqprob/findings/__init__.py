"""Conclusions as records, and the sentences that are made from them."""
