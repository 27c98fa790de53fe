"""Drift of sensors: each column of a table gains an offset."""

import torch
from torch import Tensor

from .family import Family


class Shift(Family):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("state", torch.zeros(1))

    def undo(self, rows: Tensor) -> Tensor:
        return rows - self.state.to(rows.device)

    def locate(self, sketch: Tensor, reference: Tensor, tolerance: float) -> float:
        self.state = (sketch[0] - reference[0]).to(self.state.device)
        return super().locate(self.undo(sketch), reference, tolerance)
