"""Object recognition: a bag of regions, or learned probes, and one SVM a class."""

from nearpix.retrieval.recognition.model import Model
from nearpix.retrieval.recognition.recipes import Recipe
from nearpix.retrieval.recognition.training import train

__all__ = ["Model", "Recipe", "train"]
