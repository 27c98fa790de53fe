"""A sequence of couplings: the estimator that follows a drifting stream."""

from .estimator import CDOT, load
from .report import StepReport, TrackingWarning
from .sequence import SequenceResult, fit_sequence

__all__ = ["CDOT", "SequenceResult", "StepReport", "TrackingWarning", "fit_sequence", "load"]
