"""Idle devices' saved models, kept on disk so that memory does not grow with the fleet."""

import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class Spool:
    """Bytes by name, in a temporary database that the system deletes with its process."""

    def __init__(self, items: Iterable[tuple[str, bytes]] = ()) -> None:
        # joblib makes its tasks in a thread of its own.
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._lock = threading.Lock()
        weakref.finalize(self, self._database.close)
        self._query("CREATE TABLE spool (name TEXT PRIMARY KEY, content BLOB)")
        for name, content in items:
            self[name] = content

    def get(self, name: str) -> bytes | None:
        found = self._query("SELECT content FROM spool WHERE name = ?", name)
        return found[0][0] if found else None

    def __setitem__(self, name: str, content: bytes) -> None:
        self._query("REPLACE INTO spool VALUES (?, ?)", name, content)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._query("BEGIN")
        with self._database:
            yield

    def __reduce__(self) -> tuple:
        return type(self), (self._query("SELECT name, content FROM spool"),)

    def _query(self, statement: str, *values: Any) -> list:
        with self._lock:
            try:
                return self._database.execute(statement, values).fetchall()
            except sqlite3.OperationalError as error:
                raise OSError(
                    f"Cannot keep the devices' models in the temporary folder (TMPDIR): {error}."
                ) from error
