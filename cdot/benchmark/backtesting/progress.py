"""The back-test's progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(total: int, is_wanted: bool) -> Iterator[Callable[[], None]]:
    """Yield a function that counts one of `total` as done."""
    console = Console(stderr=True)
    is_shown = is_wanted and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not is_shown) as bar:
        task = bar.add_task("Back-testing", total=total)
        yield lambda: bar.advance(task)
