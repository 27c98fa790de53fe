"""LAME: the network stays as it is, and neighbouring rows are drawn to the same label."""

from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..estimator import Limits
from .estimator import TestTimeAdapter

MAX_ITERATIONS, TOLERANCE = 100, 1e-6
# Features this alike belong to one row, which is not its own neighbour.
SAME_ROW = 1 - 1e-9


@dataclass(kw_only=True, eq=False, repr=False)
class LAME(TestTimeAdapter):
    """Laplacian-adjusted maximum likelihood (Boudiaf et al., arXiv 2201.05718).

    It iterates z_i ∝ p_i exp(Σ_j w_ij z_j), where w_ij is 1 for the `neighbours` nearest rows of
    the batch. The features are the input of the last `nn.Linear`, or else the logits.
    """

    neighbours: int = 5

    _limits: ClassVar[Limits] = {"neighbours": (Integral, 1, None)}

    def _prepare(self, module: nn.Module) -> None:
        self._heads = [layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1:]
        self._graph: tuple[Tensor, Tensor] | None = None

    @torch.no_grad()
    def _step(self, batch: Tensor) -> Tensor:
        logits, features = self._logits_and_features(batch)
        affinity, assignments = self._affinity(features, features), logits.softmax(dim=1)
        for _ in range(MAX_ITERATIONS):
            previous, assignments = assignments, (logits + affinity @ assignments).softmax(dim=1)
            if (assignments - previous).abs().max() < TOLERANCE:
                break
        self._graph = features, assignments
        return logits + affinity @ assignments

    def _classify(self, rows: Tensor) -> Tensor:
        logits, features = self._logits_and_features(rows)
        if self._graph is None:
            return logits
        return logits + self._affinity(features, self._graph[0]) @ self._graph[1]

    def _affinity(self, features: Tensor, batch: Tensor) -> Tensor:
        similarity = features @ batch.T
        is_other = similarity < SAME_ROW
        nearest = similarity.where(is_other, -2).topk(min(self.neighbours, len(batch))).indices
        return torch.zeros_like(similarity).scatter(1, nearest, 1) * is_other

    def _logits_and_features(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []
        hooks = [
            head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
            for head in self._heads
        ]
        try:
            logits = self._logits(rows)
        finally:
            for hook in hooks:
                hook.remove()
        features = seen[-1] if seen and len(seen[-1]) == len(rows) else logits
        return logits.double(), normalize(features.flatten(1).double())
