"""A private copy of the user's module, whose norm layers' inputs can be read and changed."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from copy import deepcopy
from functools import partial
from math import ceil
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from cdot.tracking.probability import softmax

from .family import Family
from .moments import Moments, TokenMoments
from .spectrum import Spectrum, colour_axis

INPUT = ""
NORMS = _BatchNorm, nn.GroupNorm, nn.LayerNorm
# A forward pass takes about this many input values at once: 64 colour images of 256 × 256.
BLOCK_VALUES = 3 * 2**22

Visit = Callable[[str, Tensor], Tensor]
# It belongs to the thread, so that two calls of `predict` cannot disturb each other.
_visit: ContextVar[Visit | None] = ContextVar("visit", default=None)


class Tapped(nn.Module):
    """The module in evaluation mode, giving logits whatever it wraps them in."""

    like: Tensor

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.module = deepcopy(module).to(device).eval().requires_grad_(False)
        self.channels_last, self.training = False, False
        weights = (each for each in self.module.parameters() if each.is_floating_point())
        dtype = next(weights, torch.empty(0, dtype=torch.float32)).dtype
        self.register_buffer("like", torch.empty(0, dtype=dtype, device=device), persistent=False)
        for name, layer in self.norms().items():
            layer.register_forward_pre_hook(partial(_tap, name))

    @property
    def device(self) -> torch.device:
        return self.like.device

    def norms(self) -> dict[str, nn.Module]:
        layers = self.module.named_modules()
        return {name: layer for name, layer in layers if name and isinstance(layer, NORMS)}

    def forward(self, x: Tensor, visit: Visit | None = None) -> Tensor:
        """`visit` is given the input, and then each norm layer's, and returns what replaces it."""
        x = x.to(self.device, self.like.dtype if x.is_floating_point() else None)
        x = visit(INPUT, x) if visit else x
        is_last = self.channels_last and not torch.is_grad_enabled()
        # The module gets a copy, since it may change its input in place.
        x = x.clone(memory_format=torch.channels_last if is_last else torch.preserve_format)
        token = _visit.set(visit)
        try:
            return logits_of(self.module(x)).float()
        finally:
            _visit.reset(token)

    def survey(self, rows: Tensor) -> tuple[list[Family], int]:
        """A family for each place that can be aligned, and the number of classes."""
        # Three rows tell the batch's axis from most others.
        probe, norms = rows[torch.arange(3) % len(rows)], self.norms()
        found: list[Family] = []

        def note(site: str, x: Tensor) -> Tensor:
            if site != INPUT and len(x) == len(probe):
                axis = _channel_axis(norms[site], x)
                has_tokens = axis == -1 and x.ndim == 3 and x.shape[1] > 1
                found.append((TokenMoments if has_tokens else Moments)(site, axis))
            return x

        try:
            logits = self(probe, note)
        except (RuntimeError, AssertionError, IndexError, ValueError) as error:
            raise ValueError(
                f"model cannot take rows of shape {tuple(rows.shape[1:])} and type {rows.dtype}. "
                f"Pass them as you would to the model itself. It said: {error}"
            ) from error
        if logits.ndim != 2 or len(logits) != len(probe) or logits.shape[1] < 2:
            raise ValueError(
                "model must give logits of shape (rows, classes), with at least two classes. "
                f"For {len(probe)} rows it gave {tuple(logits.shape)}."
            )
        axis = colour_axis(probe)
        if axis == 1:
            self._try_channels_last(probe)
        # A layer that is called twice has no one distribution of inputs.
        calls = Counter(family.site for family in found)
        once = [family for family in found if calls[family.site] == 1]
        return (once if axis is None else [Spectrum(INPUT, axis), *once]), logits.shape[1]

    def _try_channels_last(self, probe: Tensor) -> None:
        """It is faster, but a module that calls `view` may refuse it."""
        with suppress(RuntimeError):
            self(probe.contiguous(memory_format=torch.channels_last))
            self.channels_last = True


def max_rows(rows: Tensor) -> int:
    """How many rows of this size fit one forward pass."""
    return max(2, BLOCK_VALUES // rows.shape[1:].numel())


def blocks(rows: Tensor) -> tuple[Tensor, ...]:
    """Nearly equal blocks that each fit one forward pass."""
    return rows.tensor_split(ceil(len(rows) / max_rows(rows)))


def calibrated(logits: Tensor, power: float) -> NDArray:
    if not logits.isfinite().all():
        raise FloatingPointError
    return softmax(power * logits.cpu().double().numpy())


def logits_of(output: Any) -> Tensor:
    logits = output.get("logits") if isinstance(output, dict) else getattr(output, "logits", output)
    if isinstance(logits, tuple | list) and logits:
        logits = logits[0]
    if not isinstance(logits, Tensor):
        raise TypeError(
            f"model must return logits, or an object with .logits, not a {type(output).__name__}."
        )
    return logits


def _tap(site: str, layer: nn.Module, inputs: tuple) -> tuple | None:
    visit = _visit.get()
    return (visit(site, inputs[0]), *inputs[1:]) if visit and inputs else None


def _channel_axis(layer: nn.Module, x: Tensor) -> int:
    if not isinstance(layer, nn.LayerNorm):
        return 1
    # The LayerNorms of timm, torchvision and Hugging Face for feature maps permute them inside.
    says_first = "2d" in type(layer).__name__ or "first" in getattr(layer, "data_format", "")
    is_last = x.shape[-1] == layer.normalized_shape[-1] and len(layer.normalized_shape) == 1
    return -1 if is_last and not says_first else 1
