from itertools import permutations, product

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from pcada.losses import joint_mmd, symmetric_cross_entropy
from pcada.networks import Outputs
from pcada.pseudo_labels import balanced_labels, target_divergence
from pcada.training import draw_batches, shift


def outputs(n_rows, seed, offset=0.0):
    rng = np.random.default_rng(seed)
    return Outputs(*(torch.tensor(rng.normal(offset, size=(n_rows, d))).float() for d in (6, 3)))


def test_joint_mmd_equals_its_definition():
    first, second, kernel = outputs(5, 0), outputs(7, 1, offset=1), 1
    for layer in map(np.concatenate, zip(first, second, strict=True)):
        squared = cdist(layer, layer, "sqeuclidean")
        kernel *= np.mean(
            [np.exp(-squared / squared.mean() / 2.0**k) for k in range(-2, 3)], axis=0
        )
    a, b = range(5), range(5, 12)
    within_a, within_b, across = (
        np.mean([kernel[pair] for pair in pairs])
        for pairs in (permutations(a, 2), permutations(b, 2), product(a, b))
    )
    assert joint_mmd(first, second).item() == pytest.approx(within_a + within_b - 2 * across, 1e-4)


def test_joint_mmd_takes_stacked_pairs_and_is_blind_to_scale():
    first, second = outputs(9, 0), outputs(9, 1, offset=1)
    stacked = [Outputs(*(torch.stack([x, 50 * x]) for x in side)) for side in (first, second)]
    assert joint_mmd(*stacked).tolist() == pytest.approx(
        [joint_mmd(first, second).item()] * 2, 1e-4
    )


def test_symmetric_cross_entropy_equals_its_definition():
    logits = outputs(3, 0).logits
    p, truth = logits.softmax(dim=1).numpy(), np.eye(3)
    forward, reverse = -(truth * np.log(p)).sum(1), -(p * np.where(truth, 0, -4)).sum(1)
    assert symmetric_cross_entropy(logits).item() == pytest.approx(np.mean(0.2 * forward + reverse))


def test_balancing_moves_the_least_sure_rows():
    first = torch.tensor([0.99, 0.6, 0.9, 0.7, 0.1, 0.95])
    labels = balanced_labels(torch.stack([first, 1 - first], dim=1), torch.tensor([0.5, 0.5]))
    assert labels.tolist() == [0, 1, 0, 1, 1, 0]


def test_divergence_is_zero_at_the_training_target_and_rises_on_both_sides():
    unsure, usual, too_sure = (
        target_divergence(torch.tensor([[p, 1 - p]])) for p in (0.6, 0.95, 0.9999)
    )
    assert usual == pytest.approx(0, abs=1e-6)
    assert min(unsure, too_sure) > 0.3


def test_shift_moves_each_image_by_its_own_offset():
    images = torch.arange(2 * 3 * 4 * 5).view(2, 3, 4, 5)
    moved = shift(images, torch.tensor([[1, 0], [0, -2]]))
    assert torch.equal(moved[0], images[0][:, [1, 2, 3, 3]])
    assert torch.equal(moved[1], images[1][:, :, [0, 0, 0, 1, 2]])


def test_a_pass_visits_each_row_once():
    assert sorted(draw_batches(12, 4, 7)[3:6].flatten().tolist()) == list(range(12))
