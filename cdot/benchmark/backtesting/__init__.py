"""The back-test: would adapting have helped on a labelled history of the user's own?"""

from .api import backtest
from .result import BacktestResult

__all__ = ["BacktestResult", "backtest"]
