"""Searching an index: its snapshots, and the rankings that are drawn from them."""
