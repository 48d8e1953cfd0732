"""Storage: the DuckDB catalogue, the search caches and their locks. Knows nothing of pixels."""
