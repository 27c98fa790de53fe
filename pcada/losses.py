"""The losses of the PCAda paper (Zhao et al., arXiv 2402.04573), which its baselines share."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .networks import Outputs

SMOOTHING = 0.1
# Wang et al. (2019) take log 0 to be -4 in the reverse cross-entropy.
LOG_OF_ZERO = -4.0
N_BANDWIDTHS = 5


def smoothed_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """L₁ of eq. 13 and 17, and the loss of all other training on labels."""
    return cross_entropy(logits, labels, label_smoothing=SMOOTHING)


def symmetric_cross_entropy(logits: Tensor, a: float = 0.2, b: float = 1.0) -> Tensor:
    """Eq. 12, where row k of `logits` is the head's output for the prototype of class k."""
    log_correct = logits.log_softmax(dim=1).diagonal()
    return (-a * log_correct - b * LOG_OF_ZERO * (1 - log_correct.exp())).mean()


def joint_mmd(first: Outputs, second: Outputs) -> Tensor:
    """The distance d of eq. 13 and 17: squared joint MMD (Long et al. 2017), without bias.

    Its kernel is the product of one on the hidden layer and one on the logits. Leading
    dimensions hold separate pairs of samples, and the result has one value for each.
    """
    hidden, logits = (
        gaussian_kernel(torch.cat(pair, dim=-2)) for pair in zip(first, second, strict=True)
    )
    sizes = first.logits.shape[-2], second.logits.shape[-2]
    return (hidden * logits * _pair_weights(*sizes, hidden.device)).sum(dim=(-2, -1))


def gaussian_kernel(points: Tensor) -> Tensor:
    """The mean of five Gaussians, an octave apart around the mean squared distance."""
    products = points @ points.mT
    norms = products.diagonal(dim1=-2, dim2=-1)
    squared = torch.sub(norms.unsqueeze(-1) + norms.unsqueeze(-2), products, alpha=2).relu()
    # The gradient flows through the bandwidth too, or shrinking the features would seem to pay.
    relative = squared / (squared.mean(dim=(-2, -1), keepdim=True) + 1e-6)
    return (relative.unsqueeze(-3) * _decay_rates(points.device)).exp().mean(dim=-3)


@cache
def _decay_rates(device: torch.device) -> Tensor:
    return -(2.0 ** (torch.arange(N_BANDWIDTHS, device=device) - N_BANDWIDTHS // 2)).view(-1, 1, 1)


@cache
def _pair_weights(n: int, m: int, device: torch.device) -> Tensor:
    weights = torch.full((n + m, n + m), -1 / (n * m), device=device)
    weights[:n, :n] = 1 / (n * (n - 1))
    weights[n:, n:] = 1 / (m * (m - 1))
    return weights.fill_diagonal_(0)
