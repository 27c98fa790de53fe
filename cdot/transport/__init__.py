"""One coupling: entropic optimal transport with class, time and user-made regularizers."""

from .api import solve
from .problem import Regularizer
from .solution import Solution, Trace
from .stack import Solutions

__all__ = ["Regularizer", "Solution", "Solutions", "Trace", "solve"]
