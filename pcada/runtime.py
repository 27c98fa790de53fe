"""Where and how work runs: the device, its precision, seeds, CUDA graphs and progress bars."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor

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


@contextmanager
def seeded(device: torch.device, *keys: int) -> Iterator[None]:
    """Make the block repeatable, and leave the caller's random state as it was.

    Every draw is made on the CPU, so a seed means the same batches on every device.
    """
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    on_gpu = device.type == "cuda"
    with (
        torch.random.fork_rng(devices=[device] if on_gpu else []),
        torch.cuda.device(device if on_gpu else -1),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
        torch.enable_grad(),
    ):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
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
