from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from torch import nn

import pcada

KINDS = [pcada.BatchStatistics, pcada.TENT, pcada.ROID, pcada.LAME]


def network(norm=nn.BatchNorm2d):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 6, 3), norm(6), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(216, 4)
    return nn.Sequential(*layers).eval()


def batches(n=4):
    return np.random.default_rng(0).random((n, 16, 3, 8, 8), dtype=np.float32)


@pytest.mark.parametrize("norm", [nn.BatchNorm2d, lambda n: nn.GroupNorm(2, n), nn.LayerNorm])
def test_tent_equals_the_papers_loop_in_one_pass_a_batch(norm):
    module, passes = network(norm), []
    plain = deepcopy(module)
    optimiser = torch.optim.Adam(plain[1].train().parameters(), 0.05)
    module.register_forward_hook(lambda *_: passes.append(1))
    model = pcada.TENT(model=module, rate=0.05, device="cpu")
    for X in batches():
        probabilities = plain(torch.tensor(X)).softmax(dim=1)
        optimiser.zero_grad()
        torch.special.entr(probabilities).sum(dim=1).mean().backward()
        optimiser.step()
        assert model.adapt(X).predict_proba(X) == pytest.approx(probabilities.detach(), abs=1e-4)
    assert len(passes) == len(batches())


@pytest.mark.parametrize("kind", KINDS)
def test_part_of_a_batch_is_labelled_as_in_the_whole_and_the_module_is_left_alone(kind):
    module = network()
    model = kind(model=module, device="cpu")
    for X in batches():
        with torch.inference_mode():
            whole = model.adapt(torch.tensor(X)).predict_proba(X.astype(float))
        assert model.adapt(X[:1]).predict_proba(X[:5]) == pytest.approx(whole[:5], abs=1e-5)
    torch.testing.assert_close(module.state_dict(), network().state_dict(), rtol=0, atol=0)
    assert all(p.requires_grad and p.grad is None for p in module.parameters())
    with pytest.raises(ValueError, match=r"NaN or infinity in the batch.*row 0"):
        model.adapt(X * np.nan)
    with pytest.raises(ValueError, match=r"cannot take .* shape \(16, 2, 8, 8\)"):
        model.adapt(X[:, :2])


@pytest.mark.parametrize("kind", KINDS[:3])
def test_batch_statistics_undo_an_offset_in_a_network_trained_by_fit(kind):
    X, y = make_blobs(100, centers=[(-2, 0), (2, 0)], cluster_std=0.5, random_state=0)
    model, moved = kind(source_steps=60).fit(X, y), X + np.array([5, 0])
    assert model.score(moved, y) < 0.7
    assert model.adapt(moved).score(moved, y) > 0.95


def test_columns_are_matched_to_those_of_the_first_batch():
    frame = pd.DataFrame([[1.0, 0.0], [2.0, 0.0], [3.0, 0.0]])
    model = pcada.BatchStatistics(model=nn.Identity()).adapt(frame)
    assert model.predict(frame[[1, 0]]).tolist() == [0, 0, 0]


def test_roid_learns_and_is_drawn_back_to_the_source():
    model = pcada.ROID(model=network(), rate=0.05)
    for X in batches():
        model.adapt(X)
    moved = (model.model_[1].weight - 1).norm().item()
    model._optimiser.param_groups[0]["lr"] = 0.0
    assert moved > 0.05
    assert (model.adapt(X).model_[1].weight - 1).norm().item() == pytest.approx(0.99 * moved, 1e-4)


def test_lame_gives_an_unsure_row_its_neighbours_label():
    head = nn.Linear(2, 2, bias=False)
    head.weight.data = torch.tensor([[0.0, 5], [0, -5]])
    X = np.array([[1, 0.1], [1, 0.15], [1, 0.2], [1, -0.01], *[[-1, -y] for y in (0.1, 0.2, 0.3)]])
    model = pcada.LAME(model=head, neighbours=2)
    assert model.predict(X).tolist() == [0, 0, 0, 1, 1, 1, 1]
    assert model.adapt(X).predict(X).tolist() == [0, 0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (pcada.TENT(), NotFittedError, "model="),
        (pcada.TENT(model=nn.Flatten()), ValueError, "has none"),
        (pcada.TENT(model=nn.LayerNorm(8), rate=-1), ValueError, "rate"),
        (pcada.LAME(model="resnet18"), ValueError, "nn.Module"),
        (pcada.LAME(model=nn.Identity()), ValueError, "must return logits"),
    ],
)
def test_a_bad_model_names_its_cause(model, error, message):
    with pytest.raises(error, match=message):
        model.adapt(batches()[0])
