"""Each device's latest status, and the devices in the order in which they need attention."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Self

import pandas as pd

from ..tracking import CDOT, StepReport

OWN, SHARED, FAILED = "own", "shared", "failed"


@dataclass(frozen=True)
class DeviceStatus:
    """What is known of a device without opening its model. It is part of the saved format."""

    status: str
    estimated_accuracy: float | None
    estimate_low: float | None
    estimate_high: float | None
    unadapted_accuracy: float | None
    furthest_column: str | None
    column_drift: float | None
    steps: int
    source: str
    reason: str
    classes: list

    @classmethod
    def of(cls, model: CDOT, source: str) -> Self:
        held_out = StepReport(estimated_accuracy=model.source_accuracy_)
        step = next((s for s in reversed(model.history_) if s.status != "skipped"), held_out)
        column = max(step.column_drift, key=lambda c: abs(step.column_drift[c]), default=None)
        low, high = step.accuracy_interval or (None, None)
        return cls(
            status="source" if step is held_out else step.status,
            estimated_accuracy=step.estimated_accuracy,
            estimate_low=low,
            estimate_high=high,
            unadapted_accuracy=step.unadapted_accuracy,
            furthest_column=None if column is None else str(column),
            column_drift=None if column is None else abs(step.column_drift[column]),
            steps=len(model.history_),
            source=source,
            reason=step.reason,
            classes=model.classes_.tolist(),
        )


def summary(statuses: Mapping[str, DeviceStatus], failures: Mapping[str, str]) -> pd.DataFrame:
    columns = [field.name for field in fields(DeviceStatus) if field.name != "classes"]
    table = pd.DataFrame(map(asdict, statuses.values()), list(statuses), columns)
    figures = {field.name: float for field in fields(DeviceStatus) if field.type == float | None}
    return ranked(table.astype(figures | {"steps": "Int64"}), failures)


def ranked(table: pd.DataFrame, failures: Mapping[str, str]) -> pd.DataFrame:
    """The failed devices, with the cause as their `reason`, and then the lowest estimates first."""
    table = table.reindex(sorted({*table.index, *failures})).rename_axis("device")
    table = table.astype({"status": object, "reason": object})
    table.loc[list(failures), "status"] = FAILED
    table.loc[list(failures), "reason"] = list(failures.values())
    order = table["estimated_accuracy"].mask(table["status"] == FAILED, -1.0)
    return table.loc[order.sort_values(kind="stable").index]
