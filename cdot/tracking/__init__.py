"""A sequence of couplings: the estimator that follows a drifting stream."""

from .estimator import CDOT
from .loading import load
from .report import StepReport, TrackingWarning
from .sequence import SequenceResult, fit_sequence
from .settings import Settings

__all__ = [
    "CDOT",
    "SequenceResult",
    "Settings",
    "StepReport",
    "TrackingWarning",
    "fit_sequence",
    "load",
]
