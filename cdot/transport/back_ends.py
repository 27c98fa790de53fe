"""Which forms of the passes an array gets, and what torch's settings do to them."""

import math
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Any

import numpy as np

from . import passes, steps
from .arrays import Array, namespace
from .threads import borrowing_blas_threads

_WORTH_COMPILING = 100_000


def fastest_forms(like: Array, shape: tuple[int, int], dtype: Any) -> tuple[Any, Any]:
    """The modules that stand for `passes` and for `steps`."""
    if isinstance(like, np.ndarray):
        from . import fused, fused_steps

        return fused, fused_steps
    large = math.prod(shape) >= _WORTH_COMPILING
    if large and like.is_cuda and dtype.itemsize == 4 and find_spec("triton"):
        from . import fused_cuda

        if fused_cuda.runs_on(like.device):
            return fused_cuda, steps
    return passes, steps


def arithmetic(like: Array, shape: tuple[int, ...]) -> AbstractContextManager:
    """What passes run under: our threads for NumPy, and no autocast for torch."""
    if isinstance(like, np.ndarray):
        return borrowing_blas_threads(math.prod(shape))
    import torch

    return torch.autocast(like.device.type, enabled=False)


def has_true_float32(like: Array) -> bool:
    """Whether products keep all 24 bits. Several settings make torch use TF32 or bfloat16."""
    if isinstance(like, np.ndarray):
        return True
    xp = namespace(like)
    identity = xp.eye(128, dtype=xp.float32, device=like.device)
    probe = xp.full_like(identity, 1 + 2**-20)
    return bool((probe @ identity == probe).all())
