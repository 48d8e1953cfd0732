"""Grouping an archive by subject, with no labels and no count given."""
