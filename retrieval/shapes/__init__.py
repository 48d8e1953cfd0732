"""Outlines and edges as lines and conics."""
