"""Normalising each batch by its own mean and variance."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from .estimator import TestTimeAdapter


@dataclass(kw_only=True, eq=False, repr=False)
class BatchStatistics(TestTimeAdapter):
    """Prediction-time batch normalisation (Nado et al., arXiv 2006.10963).

    It changes nothing in a network that has no BatchNorm layer.
    """

    def _prepare(self, module: nn.Module) -> None:
        self._batch_norms = [layer for layer in module.modules() if isinstance(layer, _BatchNorm)]
        for layer in self._batch_norms:
            layer.momentum = 1.0
            layer.register_forward_hook(_keep_biased_variance)

    @torch.no_grad()
    def _step(self, batch: Tensor) -> Tensor:
        with self._on_batch_statistics():
            return self._logits(batch)

    @contextmanager
    def _on_batch_statistics(self, remember: bool = True) -> Iterator[None]:
        for layer in self._batch_norms:
            layer.training = True
            layer.track_running_stats = remember and layer.running_var is not None
        try:
            yield
        finally:
            for layer in self._batch_norms:
                layer.training = False


def _keep_biased_variance(layer: _BatchNorm, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    """torch normalises a batch by its biased variance, but stores the unbiased one."""
    if layer.training and layer.track_running_stats and layer.running_var is not None:
        layer.running_var = layer.running_var * (1 - layer.num_features / inputs[0].numel())
