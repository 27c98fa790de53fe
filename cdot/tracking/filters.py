"""Keeping the process's warning filters whole when several threads call a model.

scikit-learn swaps the filters out and back around its checks and its trees. Two threads that do so
at once can each put back the other's, and leave them changed for good.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_lock, _saved, _n_calls = threading.Lock(), ExitStack(), 0


@contextmanager
def keeping_filters() -> Iterator[None]:
    """The first call to begin saves the filters, and the last to end puts them back."""
    global _n_calls
    with _lock:
        if not _n_calls:
            _saved.enter_context(warnings.catch_warnings())
        _n_calls += 1
    try:
        yield
    finally:
        with _lock:
            _n_calls -= 1
            if not _n_calls:
                _saved.close()
