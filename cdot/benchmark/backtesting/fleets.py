"""A back-test of each device on its own history, and what they show together."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cdot.fleet.devices import Devices, Failure, by_message, on_each, require_a_success, shortened
from cdot.fleet.status import FAILED, ranked
from cdot.tables.table import counted
from cdot.workers import Tasks, Workers

from .advice import Comparison
from .methods import RETRAINING, TRACKING, UNADAPTED
from .metrics import defined
from .progress import progress_bar
from .result import BacktestResult

DEVICES_SHOWN, NOTES_SHOWN = 20, 8
FEW_DEVICES = 5


@dataclass(frozen=True, eq=False, repr=False)
class FleetBacktestResult(BacktestResult):
    """As `BacktestResult`, over all devices' rows. `table` has a first column, `device`.

    Attributes
    ----------
    devices : a row for each, the failed first and then by cdot's `estimated_accuracy`, the lowest
        first. Beside it are the true `accuracy`, `unadapted_accuracy` and `retrained_accuracy`,
        and the device's own `recommended` method. All are means over its `periods`.
    results : each device's own BacktestResult.
    failures : the cause, for each device that could not be tested.
    """

    devices: pd.DataFrame = field(default_factory=pd.DataFrame)
    results: dict[str, BacktestResult] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def device_cells(self) -> pd.DataFrame:
        """The devices that were tested, as text."""
        tested = self.devices[self.devices["status"] != FAILED]
        titles = {
            "estimated_accuracy": "Estimated",
            "accuracy": "cdot",
            "unadapted_accuracy": "Not adapting",
            "retrained_accuracy": "Retraining",
        }
        shares = tested[list(titles)].map("{:.1%}".format, na_action="ignore").fillna("")
        cells = shares.rename(columns=titles).assign(Advised=tested["recommended"])
        return cells.rename_axis(None)

    def _page(self, title: str) -> str:
        from .page import fleet_page

        return fleet_page(self, title)

    def __repr__(self) -> str:
        cells = self.device_cells()
        lines = [cells.head(DEVICES_SHOWN).rename(index=lambda n: repr(shortened(n))).to_string()]
        if len(cells) > DEVICES_SHOWN:
            lines.append(f"({len(cells) - DEVICES_SHOWN:,} more, with higher estimates)")
        if self.failures:
            lines += ["", f"Not tested: {counted(len(self.failures), 'device')}."]
        return "\n".join([*lines, *by_message(self.failures.items()), "", super().__repr__()])


@dataclass(frozen=True)
class AcrossDevices(Comparison):
    """Devices take the place of periods: the bootstrap draws them, and none is the latest."""

    devices: tuple[Comparison, ...] = ()
    _known: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)

    def _has_set_in(self, method: str, other: str) -> bool:
        return False

    def _by_period(self, method: str, over: str) -> np.ndarray:
        if (method, over) not in self._known:
            each = [_pooled(*device._by_period(method, over)) for device in self.devices]
            self._known[method, over] = np.array(each).T
        return self._known[method, over]


def _pooled(gains: np.ndarray, errors: np.ndarray, sizes: np.ndarray) -> tuple[float, ...]:
    weights = sizes / sizes.sum()
    return gains @ weights, float(np.linalg.norm(errors * weights)), sizes.sum()


def backtest_each(
    devices: Devices, tasks: Tasks[str, BacktestResult], workers: Workers, progress: bool
) -> FleetBacktestResult:
    finished = {}
    with progress_bar(len(devices), progress) as advance:
        for name, result in on_each(devices, tasks, workers):
            finished[name] = result
            advance()
    in_order = [(name, finished[name]) for name in devices]
    failures = {name: each.cause for name, each in in_order if isinstance(each, Failure)}
    results = {name: each for name, each in in_order if not isinstance(each, Failure)}
    require_a_success(devices, failures)

    tables = {name: result.table for name, result in results.items()}
    table = pd.concat(tables, names=["device"]).reset_index("device").reset_index(drop=True)
    n_labels = next(iter(results.values()))._n_labels
    whole = FleetBacktestResult.of(table, _comparison(results), n_labels, _notes(results))
    lines = pd.DataFrame(map(_line, results.values()), list(results))
    lines = ranked(lines.astype({"periods": "Int64", "rows": "Int64"}), failures)
    return replace(whole, devices=lines, results=results, failures=failures)


def _comparison(results: dict[str, BacktestResult]) -> Comparison:
    """In the metric that most devices have. A lone device keeps its own, over periods."""
    own = [result._comparison for result in results.values()]
    if len(own) == 1:
        return own[0]
    metric = Counter(each.metric for each in own).most_common(1)[0][0]
    devices = tuple(
        replace(each, metric=metric)
        for each in own
        if any(metric in defined(outcome.truth) for outcome in each.outcomes)
    )
    return AcrossDevices(devices[0].outcomes, metric, own[0].min_gain, devices)


def _line(result: BacktestResult) -> dict:
    tracked = result.table[result.table["method"] == TRACKING]
    accuracy, rows = result.summary["accuracy"], tracked["rows"]
    return {
        "status": tracked["status"].iloc[-1],
        "estimated_accuracy": (tracked["estimated_accuracy"] * rows).sum() / rows.sum(),
        "accuracy": accuracy[TRACKING],
        "unadapted_accuracy": accuracy[UNADAPTED],
        "retrained_accuracy": accuracy[RETRAINING],
        "recommended": result.recommended,
        "periods": len(tracked),
        "rows": rows.sum(),
        "reason": "",
    }


def _notes(results: dict[str, BacktestResult]) -> list[str]:
    advised = Counter(result.recommended for result in results.values()).most_common()
    counts = ", ".join(f"{method} for {count:,}" for method, count in advised)
    notes = [f"Tested {counted(len(results), 'device')}, each alone. Advised: {counts}."]
    if 1 < len(results) < FEW_DEVICES:
        notes.append("So few devices cannot show whether a gain holds for others.")
    own = ((name, note) for name, result in results.items() for note in result.notes)
    return notes + by_message(own, NOTES_SHOWN, len(results))
