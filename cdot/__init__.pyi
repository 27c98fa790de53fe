from . import benchmark as benchmark
from . import datasets as datasets
from . import plot as plot
from .benchmark.backtesting import BacktestResult as BacktestResult
from .benchmark.backtesting import FleetBacktestResult as FleetBacktestResult
from .benchmark.backtesting import backtest as backtest
from .fleet import Fleet as Fleet
from .fleet import FleetWarning as FleetWarning
from .tracking import CDOT as CDOT
from .tracking import SequenceResult as SequenceResult
from .tracking import StepReport as StepReport
from .tracking import TrackingWarning as TrackingWarning
from .tracking import fit_sequence as fit_sequence
from .tracking import load as load
from .transport import Solution as Solution
from .transport import Solutions as Solutions
from .transport import solve as solve

__version__: str
