"""The training loop that pre-training, self-training and the baselines share."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from .losses import smoothed_cross_entropy
from .networks import Network
from .runtime import Replayed, with_progress

BATCH_SIZE = 128
MAX_GRADIENT = 2.0
# Images move by up to this share of their side. They are never turned or warped.
MAX_SHIFT = 0.075
# Fewer steps than this do not repay the recording of a CUDA graph.
MIN_STEPS_TO_RECORD = 16


def draw_batches(n_rows: int, size: int, n_steps: int) -> Tensor:
    """The rows of each step, in shuffled passes. No row comes twice in one step."""
    size = min(size, n_rows)
    steps_a_pass = n_rows // size
    passes = [
        torch.randperm(n_rows)[: steps_a_pass * size] for _ in range(1 + n_steps // steps_a_pass)
    ]
    return torch.cat(passes).view(-1, size)[:n_steps]


def repeat(
    network: Network, step: Callable[..., None], draws: Sequence[Tensor], title: str | None = None
) -> None:
    """Call `step` with the first entry of each of `draws`, then with the second, and so on."""
    n_steps = len(draws[0])
    run = Replayed(step, network.can_replay and n_steps >= MIN_STEPS_TO_RECORD)
    on_device = [draw.to(network.device) for draw in draws]
    for i in with_progress(range(n_steps), title):
        run(*(draw[i] for draw in on_device))


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """Take one step, computing no gradient but those of the optimiser's own parameters."""
    parameters = optimiser.param_groups[0]["params"]
    loss.backward(inputs=parameters)
    if isinstance(optimiser, torch.optim.SGD):
        # Adam bounds its own steps. One very large step of SGD can ruin a deep backbone.
        nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT, foreach=True)
    optimiser.step()
    optimiser.zero_grad()


def trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [p for module in modules for p in module.parameters() if p.requires_grad]


def minimise(
    network: Network,
    parameters: Iterable[nn.Parameter],
    loss: Callable[..., Tensor],
    draws: Sequence[Tensor],
    rate: float,
    title: str | None = None,
) -> None:
    """AdamW on `loss(*draw)`. The rate rises to `rate` in a tenth of the steps, and then falls."""
    current = torch.tensor(rate, device=network.device)
    optimiser = torch.optim.AdamW(parameters, current, fused=True, capturable=network.can_replay)

    def step(step_rate: Tensor, *draw: Tensor) -> None:
        current.copy_(step_rate)
        descend(optimiser, loss(*draw))

    done = (torch.arange(len(draws[0])) + 0.5) / len(draws[0])
    repeat(network, step, [rate * torch.minimum(done / 0.1, (1 - done) / 0.9), *draws], title)


def train_on_labels(
    network: Network,
    rows: Tensor,
    labels: Tensor,
    n_steps: int,
    rate: float,
    prepare: Callable[[Tensor], Tensor],
    title: str | None = None,
) -> None:
    """Fit the network to `prepare(rows)`, with smoothed labels and randomly shifted images."""
    rows, labels = rows.to(network.device), labels.to(network.device)

    def loss(batch: Tensor, offsets: Tensor) -> Tensor:
        logits = network(prepare(shift(rows[batch], offsets)), fast=True).logits
        return smoothed_cross_entropy(logits, labels[batch])

    batches = draw_batches(len(rows), BATCH_SIZE, n_steps)
    draws = [batches, draw_offsets(rows, batches.shape)]
    minimise(network, trainable(network), loss, draws, rate, title)


def draw_offsets(rows: Tensor, shape: Sequence[int]) -> Tensor:
    reach = int(MAX_SHIFT * min(rows.shape[2:], default=0))
    return torch.randint(-reach, reach + 1, (*shape, 2))


def shift(images: Tensor, offsets: Tensor) -> Tensor:
    """Move each image by its own whole number of pixels, repeating the edge. Tables stay."""
    for axis, offset in zip(range(2, images.ndim), offsets.unbind(dim=1), strict=False):
        side = images.shape[axis]
        index = (torch.arange(side, device=images.device) + offset[:, None]).clamp(0, side - 1)
        index = index[:, None, :, None] if axis == 2 else index[:, None, None, :]
        images = images.gather(axis, index.expand_as(images))
    return images
