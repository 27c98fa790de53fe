"""The back-test: would adapting have helped on a labelled history of the user's own?"""

from .api import backtest
from .fleets import FleetBacktestResult
from .result import BacktestResult

__all__ = ["BacktestResult", "FleetBacktestResult", "backtest"]
