"""Retrieval benchmarks: data sets, protocols, metrics and reports."""
