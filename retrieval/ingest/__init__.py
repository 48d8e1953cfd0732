"""Filling an index from folders, and looking after it."""
