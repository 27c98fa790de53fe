"""What the families of drift share: a position on a learned path, and the search for it."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import torch
from torch import Tensor, nn

from .moments import misfit


class Family(nn.Module):
    """Maps that may have carried the source to the present. `state` picks one, and 0 is none.

    The base class is the family of no drift.
    """

    state: Tensor

    def undo(self, rows: Tensor) -> Tensor:
        """Carry scaled rows from the present back to the source."""
        return rows

    def learn(self, source: Tensor, domains: list[Tensor]) -> None:
        """Study the warm-up domains all together, before they are followed one by one."""

    def locate(self, sketch: Tensor, reference: Tensor, tolerance: float) -> float:
        """Set the state that best carries `sketch` to `reference`, and return its misfit."""
        return misfit(sketch[None], reference).item()

    def alternatives(self, sketch: Tensor, reference: Tensor) -> Iterator[float]:
        """Set the state to each other local minimum of the misfit, and yield the misfit there."""
        return iter(())

    def reinforce(self, n_rows: int) -> None:
        """Learn from the present state, which has explained a batch of `n_rows`."""


def is_local_minimum(misfits: Tensor) -> Tensor:
    padded = nn.functional.pad(misfits, (1, 1), value=torch.inf)
    return (misfits <= padded[:-2]) & (misfits <= padded[2:])


def nearest_minimum(misfits: Tensor, distances: Tensor, tolerance: float) -> int:
    """The index of the nearest local minimum that is as low as the lowest, to within `tolerance`.

    Symmetric data fits in several places, and then the shortest move is the likeliest.
    """
    misfits = misfits.nan_to_num(torch.inf)
    is_low = is_local_minimum(misfits) & (misfits <= misfits.min() + tolerance)
    return int(distances.where(is_low, torch.inf).argmin())


def refine(start: Tensor, loss: Callable[[Tensor], Tensor], n_steps: int) -> Tensor:
    """L-BFGS from `start`, which is returned if nothing better is found. It ends on an overflow."""
    point = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS(
        [point],
        max_iter=n_steps,
        history_size=20,
        tolerance_change=1e-7,
        line_search_fn="strong_wolfe",
    )
    best, lowest = start, torch.inf

    def evaluate() -> Tensor:
        nonlocal best, lowest
        optimiser.zero_grad()
        value = loss(point)
        if not value.isfinite():
            raise FloatingPointError
        value.backward()
        if value.item() < lowest:
            best, lowest = point.detach().clone(), value.item()
        return value

    with suppress(FloatingPointError):
        optimiser.step(evaluate)
    return best
