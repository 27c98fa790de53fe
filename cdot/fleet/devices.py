"""A table's devices, and running a task on each so that none can stop the others."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ..tracking.features import as_pandas
from ..tracking.inputs import column_names
from ..workers import Tasks, Workers, limited_threads

Result = TypeVar("Result")
# The positions of each device's rows.
Devices = Mapping[str, np.ndarray]

MAX_DEVICES = 100_000
# With more devices than FEW, and under MIN_ROWS rows for most, the column names rows.
FEW, MIN_ROWS = 20, 3
NAMELESS = ""
CAUSES_SHOWN, NAMES_SHOWN = 5, 3
# The parts of a message that differ from one device to the next.
PARTICULARS = re.compile(r"\d[\d,.:-]*")


class Failure(NamedTuple):
    cause: str


def device_name(cell: Any) -> str:
    """7, 7.0 and " 7" are one device, since files and frames change such types at will."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def shortened(name: str, length: int = 40) -> str:
    """Names often differ only at their ends."""
    half = (length - 1) // 2
    return name if len(name) <= length else f"{name[:half]}…{name[-half:]}"


def split_devices(column: pd.Series, is_first: bool = False) -> dict[str, np.ndarray]:
    """The devices, in the order of their names. Rows with an empty cell go under NAMELESS."""
    try:
        codes, cells = pd.factorize(column)
    except (NotImplementedError, TypeError):
        raise ValueError(f"Column {column.name!r} holds lists or records, not names.") from None
    if len(cells) > MAX_DEVICES:
        raise ValueError(
            f"Column {column.name!r} names {len(cells):,} devices, past the limit of "
            f"{MAX_DEVICES:,}."
        )
    spelt = np.array([*map(device_name, cells.tolist()), NAMELESS], dtype=object)
    names, merged = np.unique(spelt, return_inverse=True)
    codes = merged[codes]
    sizes = np.bincount(codes, minlength=len(names))
    if is_first and len(cells) > FEW and 2 * sizes[sizes < MIN_ROWS].sum() > len(codes):
        raise ValueError(
            f"Most of the {len(cells):,} values in column {column.name!r} have under {MIN_ROWS} "
            "rows, so it does not name devices."
        )
    parts = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    return {name: rows for name, rows in zip(names, parts, strict=True) if len(rows)}


def split_frame(X: Any, by: Hashable, is_first: bool = False) -> tuple[Devices, pd.DataFrame]:
    """The devices that the column `by` names, and the other columns."""
    if column_names(X) is None:
        raise ValueError(f"X must be a data frame with the column {by!r}.")
    X = as_pandas(X)
    if (count := list(X).count(by)) != 1:
        raise ValueError(f"The table needs one column {by!r}, for the devices, and has {count}.")
    return split_devices(X[by], is_first), X.drop(columns=by)


def on_each(
    names: Iterable[str], tasks: Tasks[str, Result], workers: Workers
) -> Iterator[tuple[str, Result | Failure]]:
    """Each device with its task's result, or with the cause of its failure, as they finish."""
    names = list(names)
    if NAMELESS in names:
        names.remove(NAMELESS)
        yield NAMELESS, Failure("These rows name no device.")
    if not names:
        return
    with closing(workers.run(names, lambda name: partial(_guarded, tasks(name)))) as finished:
        for name, result in finished:
            yield name, _failure(result) if isinstance(result, Exception) else result


def _guarded(task: Callable[[], Result]) -> Result | Failure:
    with limited_threads(1):
        try:
            return task()
        except Exception as error:
            return _failure(error)


def _failure(error: Exception) -> Failure:
    text = " ".join(str(error).split())
    return Failure(text if isinstance(error, ValueError) else f"{type(error).__name__}: {text}")


def require_a_success(devices: Devices, failures: Mapping[str, str]) -> None:
    """If every device fails, the fault is the table's or the options'."""
    if devices and len(failures) == len(devices):
        raise ValueError(f"Every device failed. {by_message(failures.items(), 1, len(devices))[0]}")


def by_message(
    messages: Iterable[tuple[str, str]], limit: int = CAUSES_SHOWN, n_devices: int | None = None
) -> list[str]:
    """One sentence for the devices that were told much the same, the commonest first.

    What all `n_devices` were told needs no names.
    """
    alike: dict[str, dict[str, str]] = {}
    for name, message in sorted(messages, key=itemgetter(0)):
        alike.setdefault(PARTICULARS.sub("0", message), {})[name] = message
    groups = sorted(alike.values(), key=len, reverse=True)
    sentences = [_sentence(group, len(group) == n_devices) for group in groups[:limit]]
    if others := {name for group in groups[limit:] for name in group}:
        sentences.append(f"Other messages are for {_named(sorted(others))}.")
    return sentences


def _sentence(messages: dict[str, str], is_all: bool) -> str:
    first, *others = messages
    if len(set(messages.values())) == 1:
        return messages[first] if is_all else f"For {_named([*messages])}: {messages[first]}"
    return f"For {_named([first])}: {messages[first]} Likewise for {_named(others)}."


def _named(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if names[NAMES_SHOWN:] else ""
    shown = ", ".join(repr(shortened(name)) for name in names[:NAMES_SHOWN])
    return f"device{'s' * (len(names) > 1)} {shown}{more}"
