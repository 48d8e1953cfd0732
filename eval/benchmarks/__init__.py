"""The benchmarks behind the figures in the docs. Run each with `python -m`, on a quiet machine."""
