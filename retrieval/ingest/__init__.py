"""Bringing an index up to date with the folders, and looking after it."""
