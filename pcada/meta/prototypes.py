"""The adaptive prototype mechanism (eq. 7 to 11)."""

import torch
from torch import Tensor, nn

ANNEALING_START, ANNEALING_END = 20, 40


def annealing(epoch: Tensor) -> Tensor:
    """Eq. 11, as a share of the final rate: 0 until T₁, then rising evenly to 1 at T₂."""
    return ((epoch - ANNEALING_START) / (ANNEALING_END - ANNEALING_START)).clamp(0, 1)


class Prototypes(nn.Module):
    """One point a class in feature space, which moves with that class."""

    centres: Tensor

    def __init__(self, n_classes: int, n_features: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(n_classes, n_features))

    def reset(self, features: Tensor, labels: Tensor) -> None:
        """Eq. 7: each class's mean. A class with no rows keeps its prototype."""
        self._move(features, self._members(labels), rate=1.0)

    def pseudo_labels(self, features: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        """Eq. 8 and 9: the nearest prototype, and whether it leads the next by the margin.

        `margin` is a share of the mean distance from a prototype to its nearest neighbour.
        """
        distances = torch.cdist(torch.cat([self.centres, features]), self.centres)
        two_nearest, classes = distances.topk(2, largest=False)
        k = len(self.centres)
        lead = two_nearest[k:, 1] - two_nearest[k:, 0]
        return classes[k:, 0], lead > margin * two_nearest[:k, 1].mean()

    def follow(self, features: Tensor, margin: float, rate: float | Tensor) -> Tensor:
        """Eq. 10, for a whole batch. Returns which rows were accepted."""
        labels, accepted = self.pseudo_labels(features, margin)
        self._move(features, self._members(labels) * accepted, rate)
        return accepted

    def _members(self, labels: Tensor) -> Tensor:
        return (torch.arange(len(self.centres), device=labels.device)[:, None] == labels).float()

    def _move(self, features: Tensor, members: Tensor, rate: float | Tensor) -> None:
        # Eq. 10 for n rows one after another, averaged over their order.
        counts = members.sum(dim=1, keepdim=True)
        self.centres.lerp_(members @ features / counts.clamp(min=1), 1 - (1 - rate) ** counts)
