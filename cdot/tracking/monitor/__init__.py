"""Estimated accuracy, column drift and status. The monitor reads the fit, and never steers it."""

from .accuracy import Answers, Baseline
from .columns import Profile
from .monitor import Monitor

__all__ = ["Answers", "Baseline", "Monitor", "Profile"]
