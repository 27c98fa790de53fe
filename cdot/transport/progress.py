"""A line on standard error that follows a long solve."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_line(tol: float) -> Iterator[Callable[[int, float], None]]:
    """Gives the function that takes the iterations done and the latest residual."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True)) as line:
        task = line.add_task("Finding a starting point", total=None)
        yield lambda done, residual: line.update(
            task, description=f"Iteration {done + 1}: residual {residual:.1e}, tol {tol:g}"
        )
