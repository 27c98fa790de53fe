"""A network's own labels: how far to trust them, and training on them."""

from collections.abc import Callable
from math import ceil, inf, log

import torch
from torch import Tensor

import cdot

from .losses import SMOOTHING
from .networks import Network
from .training import BATCH_SIZE, train_on_labels

DROPPED_SHARE = 0.1
BALANCE_REG = 0.1
MIN_STEPS_AN_EPOCH = 5


def target_divergence(probabilities: Tensor) -> float:
    """How unlike its training targets the network's outputs are, from 0 to about 1.

    It is the mean KL divergence from the smoothed label of the top class. Outputs that are too sure
    count as well as unsure ones, since a ReLU network grows surer far from its data.
    """
    n_classes = probabilities.shape[1]
    top = torch.nn.functional.one_hot(probabilities.argmax(dim=1), n_classes)
    ideal = (1 - SMOOTHING) * top + SMOOTHING / n_classes
    divergence = (ideal * (ideal / probabilities.clamp(min=1e-9)).log()).sum(dim=1)
    return divergence.mean().item() / log(n_classes)


def predicted_shares(probabilities: Tensor) -> Tensor:
    n_rows, n_classes = probabilities.shape
    return probabilities.argmax(dim=1).bincount(minlength=n_classes) / n_rows


def balanced_labels(
    probabilities: Tensor, shares: Tensor, marginal_penalty: float | None = None
) -> Tensor:
    """The likeliest labels that give each class its share: a transport of rows to classes.

    `probabilities` is (rows, classes), and the cost is their negative logarithm (Asano et al.
    2020). With `marginal_penalty`, the class priors are held only by a KL penalty of that weight.
    """
    cost = -probabilities.double().clamp(min=1e-9).log().numpy()
    weights = shares.double().numpy() + 1e-9
    plan = cdot.solve(
        cost=cost,
        reg=BALANCE_REG,
        target_weights=weights / weights.sum(),
        tol=1e-2,
        unbalanced=None if marginal_penalty is None else (inf, marginal_penalty),
    ).plan
    return torch.from_numpy(plan.argmax(axis=1))


def most_confident(confidence: Tensor) -> Tensor:
    return confidence.argsort(stable=True)[int(DROPPED_SHARE * len(confidence)) :]


def self_train(
    network: Network,
    rows: Tensor,
    labels: Tensor,
    epochs: float,
    rate: float,
    prepare: Callable[[Tensor], Tensor],
) -> None:
    train_on_labels(
        network,
        rows,
        labels,
        ceil(epochs * max(len(rows) / BATCH_SIZE, MIN_STEPS_AN_EPOCH)),
        rate,
        prepare,
    )
