"""TENT: entropy minimisation on the scales and shifts of the normalisation layers."""

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from ..estimator import Limits
from .batch_statistics import BatchStatistics

NORMS = _NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1)


@dataclass(kw_only=True, eq=False, repr=False)
class TENT(BatchStatistics):
    """Test entropy minimisation (Wang et al., arXiv 2006.10726), with Adam at `rate`.

    A batch costs one forward and one backward pass. As in the paper, its labels come from that
    forward pass, and its gradient serves the batches that follow. The model is never reset.
    """

    rate: float = 1e-4

    _limits: ClassVar[Limits] = {"rate": (Real, 0, 1)}

    def _prepare(self, module: nn.Module) -> None:
        super()._prepare(module)
        norms = nn.ModuleList(layer for layer in module.modules() if isinstance(layer, NORMS))
        self._affine = list(norms.requires_grad_().parameters())
        if not self._affine:
            raise ValueError(
                f"{type(self).__name__} trains the scales and shifts of normalisation layers, such "
                "as BatchNorm, GroupNorm or LayerNorm, and the model has none."
            )
        self._optimiser = torch.optim.Adam(self._affine, self.rate, fused=True)
        self._gradients: tuple[Tensor, ...] = ()

    @torch.enable_grad()
    def _step(self, batch: Tensor) -> Tensor:
        # The last batch's step is taken only now, so that predict saw the weights that labelled it.
        if self._gradients:
            self._update()
        with self._on_batch_statistics():
            logits = self._logits(batch)
        loss = self._loss(batch, logits)
        if loss.isfinite():
            self._gradients = torch.autograd.grad(loss, self._affine, materialize_grads=True)
        return logits

    def _loss(self, batch: Tensor, logits: Tensor) -> Tensor:
        return entropy(logits).mean()

    def _update(self) -> None:
        for parameter, gradient in zip(self._affine, self._gradients, strict=True):
            parameter.grad = gradient.contiguous()
        self._optimiser.step()
        self._gradients = ()
