"""Cleaning scans with window operators that are learned from examples."""
