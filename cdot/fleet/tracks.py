"""Every device's model, and the adaptation step that `Fleet` and `cdot adapt --by` share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ..datasets.history import MIN_SOURCE_ROWS
from ..tracking import CDOT
from ..workers import Workers
from .devices import Devices, Failure, on_each
from .packing import pack, unpack
from .spool import Spool
from .status import OWN, SHARED, DeviceStatus

MAX_POOLED_ROWS = 20_000


class DeviceRows(Protocol):
    """Some of a table's rows, with what is to be done with them. It must pickle."""

    def source(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions and the labels of the rows that would be a new device's source."""

    def adapt(self, model: CDOT | None) -> tuple[CDOT, Any]:
        """The model after these rows, and its results. Given None, it fits one first."""

    def fit(self) -> CDOT:
        """A model of all the rows as one source."""


# Gives the DeviceRows at these positions of the table.
RowSelector = Callable[[np.ndarray], DeviceRows]


class SavedModel(NamedTuple):
    """What a worker needs to open a device's model. A new device has nothing `saved`."""

    saved: bytes | None
    source: bytes | None
    template: CDOT

    def open(self) -> CDOT:
        if self.saved is not None:
            return unpack(self.saved, self.source, self.template)
        if self.source is None:
            raise ValueError("It has no model of its own, and the fleet has no shared source.")
        return unpack(self.source, None, self.template)


class Update(NamedTuple):
    """What a worker sends back. A device that must wait for the shared source has no `saved`."""

    source_rows: np.ndarray
    saved: bytes | None = None
    status: DeviceStatus | None = None
    result: Any = None


@dataclass
class Tracks:
    """The devices' packed models, and the shared `source` from which those with few labels start.

    Attributes
    ----------
    by : the column that names the devices.
    template : a CDOT with the parameters that a new device's model gets.
    source_classes : the shared source's.
    options : those that the command remembers.
    """

    by: Any
    template: CDOT = field(default_factory=CDOT)
    source: bytes | None = None
    source_classes: list = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    statuses: dict[str, DeviceStatus] = field(default_factory=dict)
    saved: Spool = field(default_factory=Spool)

    def saved_model(self, name: str) -> SavedModel:
        has_own = name in self.statuses and self.statuses[name].source == OWN
        return SavedModel(self.saved.get(name), None if has_own else self.source, self.template)

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """If the block fails or is interrupted, no device has moved."""
        before = vars(self) | {"statuses": dict(self.statuses)}
        try:
            with self.saved.transaction():
                yield
        except BaseException:
            vars(self).update(before)
            raise

    def advance(
        self, devices: Devices, select: RowSelector, workers: Workers
    ) -> Iterator[tuple[str, Any | Failure]]:
        """Move each device on, and give its result. One that fails stays as it was."""
        fitted_alone, waiting = {}, {}
        for name, update in self._update(devices, select, workers):
            if isinstance(update, Failure):
                yield name, update
            elif update.saved is None:
                waiting[name] = devices[name][update.source_rows]
            else:
                fitted_alone[name] = devices[name][update.source_rows]
                yield name, update.result
        if self.source is not None:
            return
        problem = self._fit_source(fitted_alone | waiting, select, workers)
        if problem and waiting and fitted_alone:  # one of those that wait may have bad labels
            problem = self._fit_source(fitted_alone, select, workers)
        if problem:
            cause = f"It has too few labels, and no shared source could be fitted. {problem.cause}"
            yield from ((name, Failure(cause)) for name in waiting)
            return
        for name, update in self._update({n: devices[n] for n in waiting}, select, workers):
            yield name, update if isinstance(update, Failure) else update.result

    def _update(
        self, devices: Devices, select: RowSelector, workers: Workers
    ) -> Iterator[tuple[str, Update | Failure]]:
        def task(name: str) -> Callable[[], Update]:
            return partial(_update, select(devices[name]), self.saved_model(name))

        for name, update in on_each(devices, task, workers):
            if isinstance(update, Update) and update.saved and update.status:
                self.saved[name], self.statuses[name] = update.saved, update.status
            yield name, update

    def _fit_source(
        self, sources: Devices, select: RowSelector, workers: Workers
    ) -> Failure | None:
        """On the devices' sources together. Later labels would bring their drift with them."""
        rows = np.concatenate([np.empty(0, int), *(sources[name] for name in sorted(sources))])
        if not len(rows):
            return Failure("No device has labels in its first period.")
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:MAX_POOLED_ROWS])
        ((_, fitted),) = on_each([SHARED], lambda _: partial(_fit, select(rows)), workers)
        if isinstance(fitted, Failure):
            return fitted
        self.source, self.source_classes = fitted
        return None


def _update(device: DeviceRows, stored: SavedModel) -> Update:
    rows, has_own = np.empty(0, int), stored.source is None
    if stored.saved is None:
        rows, labels = device.source()
        has_own = len(rows) >= MIN_SOURCE_ROWS and len(pd.unique(labels)) > 1
        if not has_own and stored.source is None:
            return Update(rows)
    model, result = device.adapt(None if has_own and stored.saved is None else stored.open())
    saved = pack(model, None if has_own else stored.source)
    return Update(rows, saved, DeviceStatus.of(model, OWN if has_own else SHARED), result)


def _fit(device: DeviceRows) -> tuple[bytes, list]:
    model = device.fit()
    return pack(model), model.classes_.tolist()
