"""The model file, and writing files without ever half losing the old ones."""
