"""Cleaning scans with window operators that are learned from examples.

The method is from N. Hirata's chapter on learning morphological operators, chapter 3 of
Innovations in Intelligent Image Analysis (Springer, 2011).
"""

from nearpix.retrieval.cleaning.model import Cleaner
from nearpix.retrieval.cleaning.training import learn

__all__ = ["Cleaner", "learn"]
