"""A data set's faults: wrong labels, leaks, copies, and damaged, blurred, dark and odd images."""

from nearpix.eval.audit.checks import audit
from nearpix.eval.audit.findings import PROBLEMS, Audit, Finding

__all__ = ["PROBLEMS", "Audit", "Finding", "audit"]
