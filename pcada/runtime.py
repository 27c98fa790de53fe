"""Where and how work runs: the device, its precision, seeds, CUDA graphs and progress bars."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor

from .seeding import private_draws

Item = TypeVar("Item")

# Optimisers and cuDNN set themselves up in the first calls, which a graph must not record.
EAGER_CALLS = 3


def choose_device(name: str | None) -> torch.device:
    """The named device, or else CUDA where there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind = str(name).partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N' or None, not {name!r}.")
    if kind == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device is {name!r}, but torch finds no GPU. Leave device out.")
    return torch.device(name)


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


class Override:
    """A process-wide setting of torch, held until the last thread that needs it has left."""

    def __init__(self, read: Callable[[], Any], write: Callable[[Any], None], value: Any) -> None:
        self.read, self.write, self.value = read, write, value
        self.lock, self.n_holders = Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.n_holders:
                self.before = self.read()
                self.write(self.value)
            self.n_holders += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.n_holders -= 1
            if not self.n_holders and self.before != self.value:
                self.write(self.before)


def _cudnn(flag: str, value: bool) -> Override:
    """`cudnn.flags` would set TF32 too, and raises once a user has set `fp32_precision`."""
    cudnn = torch.backends.cudnn
    return Override(partial(getattr, cudnn, flag), partial(setattr, cudnn, flag), value)


FLOAT32 = Override(torch.get_default_dtype, torch.set_default_dtype, torch.float32)
DETERMINISTIC, NO_AUTOTUNING = _cudnn("deterministic", True), _cudnn("benchmark", False)


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Work in float32 and with gradients, whatever the caller has set."""
    with FLOAT32, torch.inference_mode(False), torch.enable_grad():
        yield


@contextmanager
def seeded(device: torch.device, *keys: int) -> Iterator[None]:
    """Make the block repeatable, with a generator of its own that no other thread can disturb.

    Every draw is made on the CPU, so a seed means the same batches on every device.
    """
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    with ExitStack() as stack:
        if device.type == "cuda":
            for setting in (torch.cuda.device(device), DETERMINISTIC, NO_AUTOTUNING):
                stack.enter_context(setting)
        with torch_defaults(), private_draws(seed):
            yield


class Replayed:
    """A training step that, on a GPU, is recorded once as a CUDA graph and then replayed.

    A small network spends its time launching kernels, and a graph is one launch. The step takes
    tensors of fixed shapes, and must not read a value back to the host.
    """

    def __init__(self, step: Callable[..., None], record: bool) -> None:
        self.step, self.calls = step, 0
        self.stream = torch.cuda.Stream() if record else None
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> None:
        self.calls += 1
        if self.stream is None:
            self.step(*inputs)
        elif self.calls <= EAGER_CALLS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.step(*inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
        else:
            self._replay(inputs)

    def _replay(self, inputs: Sequence[Tensor]) -> None:
        if self.graph is None:
            self.graph, self.slots = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.step(*self.slots)
        for slot, tensor in zip(self.slots, inputs, strict=True):
            slot.copy_(tensor)
        self.graph.replay()


def with_progress(items: Sequence[Item], title: str | None) -> Iterator[Item]:
    """Show a bar on a terminal, unless `title` is None."""
    console = Console(stderr=True)
    if title is None or not (console.is_terminal or console.is_jupyter):
        return iter(items)
    return iter(track(items, title, console=console, transient=True))
