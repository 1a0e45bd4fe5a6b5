"""Sequences, their symbols, and the ways in which they are read, encoded and split."""
