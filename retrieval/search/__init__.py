"""Ranking an index's images, and the fitted snapshots that this reads."""
