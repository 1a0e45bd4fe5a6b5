"""The model file, and atomic replacement of files."""
