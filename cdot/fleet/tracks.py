"""Every device's track, and the one way to move them on, for Python and the command alike."""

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
from .standing import OWN, SHARED, Standing

MAX_POOLED_ROWS = 20_000


class Part(Protocol):
    """Some of a table's rows, with what is to be done with them. It must pickle."""

    def source(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions and the labels of the rows that would be a new device's source."""

    def follow(self, model: CDOT | None) -> tuple[CDOT, Any]:
        """The model after these rows, and what it said of them. None fits one on their source."""

    def fit(self) -> CDOT:
        """A model of all the rows as one source."""


# The part that has the rows at these positions.
Parts = Callable[[np.ndarray], Part]


class Start(NamedTuple):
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


class Visit(NamedTuple):
    """What a worker sends back. A device that must wait for the shared source has no `saved`."""

    source_rows: np.ndarray
    saved: bytes | None = None
    standing: Standing | None = None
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
    standings: dict[str, Standing] = field(default_factory=dict)
    saved: Spool = field(default_factory=Spool)

    def start_of(self, name: str) -> Start:
        has_own = name in self.standings and self.standings[name].source == OWN
        return Start(self.saved.get(name), None if has_own else self.source, self.template)

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """If the block fails or is interrupted, no device has moved."""
        before = vars(self) | {"standings": dict(self.standings)}
        try:
            with self.saved.transaction():
                yield
        except BaseException:
            vars(self).update(before)
            raise

    def advance(
        self, devices: Devices, parts: Parts, workers: Workers
    ) -> Iterator[tuple[str, Any | Failure]]:
        """Move each device on, and give its result. One that fails stays as it was."""
        proven, waiting = {}, {}
        for name, visit in self._visit(devices, parts, workers):
            if isinstance(visit, Failure):
                yield name, visit
            elif visit.saved is None:
                waiting[name] = devices[name][visit.source_rows]
            else:
                proven[name] = devices[name][visit.source_rows]
                yield name, visit.result
        if self.source is not None:
            return
        problem = self._fit_source(proven | waiting, parts, workers)
        if problem and waiting and proven:  # one of those that wait may have spoilt it
            problem = self._fit_source(proven, parts, workers)
        if problem:
            cause = f"It has too few labels for a source, and none can be shared. {problem.cause}"
            yield from ((name, Failure(cause)) for name in waiting)
            return
        for name, visit in self._visit({n: devices[n] for n in waiting}, parts, workers):
            yield name, visit if isinstance(visit, Failure) else visit.result

    def _visit(
        self, devices: Devices, parts: Parts, workers: Workers
    ) -> Iterator[tuple[str, Visit | Failure]]:
        def task(name: str) -> Callable[[], Visit]:
            return partial(_visit, parts(devices[name]), self.start_of(name))

        for name, visit in on_each(devices, task, workers):
            if isinstance(visit, Visit) and visit.saved and visit.standing:
                self.saved[name], self.standings[name] = visit.saved, visit.standing
            yield name, visit

    def _fit_source(self, sources: Devices, parts: Parts, workers: Workers) -> Failure | None:
        """On the devices' sources together. Later labels would bring their drift with them."""
        rows = np.concatenate([np.empty(0, int), *(sources[name] for name in sorted(sources))])
        if not len(rows):
            return Failure("No device has labels in its first period.")
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:MAX_POOLED_ROWS])
        ((_, fitted),) = on_each([SHARED], lambda _: partial(_fit, parts(rows)), workers)
        if isinstance(fitted, Failure):
            return fitted
        self.source, self.source_classes = fitted
        return None


def _visit(part: Part, start: Start) -> Visit:
    rows, has_own = np.empty(0, int), start.source is None
    if start.saved is None:
        rows, labels = part.source()
        has_own = len(rows) >= MIN_SOURCE_ROWS and len(pd.unique(labels)) > 1
        if not has_own and start.source is None:
            return Visit(rows)
    model, result = part.follow(None if has_own and start.saved is None else start.open())
    saved = pack(model, None if has_own else start.source)
    return Visit(rows, saved, Standing.of(model, OWN if has_own else SHARED), result)


def _fit(part: Part) -> tuple[bytes, list]:
    model = part.fit()
    return pack(model), model.classes_.tolist()
