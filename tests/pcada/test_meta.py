from copy import deepcopy
from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.base import clone

import pcada
from cdot.datasets import moons, rotate_images
from pcada.meta import episodes
from pcada.meta.memory import SourceMemory
from pcada.meta.prototypes import Prototypes, annealing


@pytest.fixture(scope="module")
def model(turning):
    model = pcada.PCAda(source_steps=60, episodes=20, online_steps=2, device="cpu")
    return model.fit(turning.X, turning.y, turning.warmup)


def prototypes_at(*centres):
    prototypes = Prototypes(len(centres), 2)
    prototypes.reset(torch.tensor(centres), torch.arange(len(centres)))
    return prototypes


def test_the_encoder_gets_gradient_from_the_outer_loss(model, turning):
    learner = deepcopy(model.model_)
    source, *later = (learner.features(model._read(X[:32])) for X in (turning.X, *turning.warmup))
    labels = torch.tensor(turning.y[:32])
    learner.outer_loss(source, labels, torch.stack(later), model._settings()).backward()
    assert learner.attention.encoder.weight.grad.norm() > 1e-3


def test_masks_agree_within_a_domain_and_differ_between_distant_ones(model, digits):
    probe, batches = deepcopy(model), np.split(digits[0][600:984], 3)
    near, far = ([probe.locate(rotate_images(X, a)).mask_ for X in batches] for a in (40, 130))
    within = [np.sum(a != b) for masks in (near, far) for a, b in combinations(masks, 2)]
    between = [np.sum(a != b) for a in near for b in far]
    assert min(between) > max(within)
    assert {int(np.sum(~mask)) for mask in near + far} == {round(model.sparsity * 50)}


def test_online_the_closed_channels_and_the_encoder_stay_as_they_are(model, turning, monkeypatch):
    probe, used = deepcopy(model), []
    mask_for = type(probe.model_).mask_for
    monkeypatch.setattr(
        type(probe.model_), "mask_for", lambda *given: used.append(mask_for(*given)) or used[-1]
    )
    before, after = probe.model_, probe.adapt(turning.domains[0].X).model_
    ever_open = torch.stack([mask.detach().flatten() for mask in used[:-1]]).any(dim=0)
    old, new = (learner.network.extractor[4] for learner in (before, after))
    changed = (old.weight != new.weight).flatten(1).any(dim=1) | (old.bias != new.bias)
    assert (~ever_open).sum() >= 3
    assert not changed[~ever_open].any()
    assert changed[ever_open].float().mean() > 0.8
    assert torch.equal(before.attention.encoder.weight, after.attention.encoder.weight)
    assert not torch.equal(before.attention.decoder.weight, after.attention.decoder.weight)


def test_a_prototype_follows_its_class_further_than_the_gap_between_classes():
    prototypes, noise = prototypes_at([0.0, 0.0], [0.0, 4.0]), torch.Generator().manual_seed(0)
    for x in np.linspace(0, 10, 40):
        rows = torch.tensor([[x, 0.0], [0.0, 4.0]]).repeat(30, 1).float()
        prototypes.follow(rows + 0.3 * torch.randn(60, 2, generator=noise), margin=0.1, rate=0.05)
    assert prototypes.centres.numpy() == pytest.approx(np.array([[10, 0], [0, 4]]), abs=0.3)


def test_adapting_draws_the_prototypes_towards_the_true_classes(model, turning, digits):
    X, y = rotate_images(digits[0][600:1000], 25), digits[1][600:1000]

    def error(learner):
        features = learner.sample_features(model._read(X))
        means = torch.stack([features[y == k].mean(dim=0) for k in range(10)])
        return (learner.prototypes.centres - means).norm()

    assert error(deepcopy(model).adapt(X).model_) < 0.95 * error(model.model_)


@pytest.mark.parametrize("scale", [1e-3, 1.0])
def test_the_margin_rejects_rows_between_prototypes_at_any_scale(scale):
    prototypes = prototypes_at([0.0, 0.0], [4 * scale, 0.0])
    rows = scale * torch.tensor([[0.1, 0], [1.9, 0], [3.0, 1]])
    labels, accepted = prototypes.pseudo_labels(rows, margin=0.2)
    assert (labels.tolist(), accepted.tolist()) == ([0, 0, 1], [True, False, True])


def test_the_batched_update_is_equation_10_averaged_over_the_order_of_rows():
    rows, ends = np.array([[1.0, 0], [0, 2], [-1, 1]]), []
    for order in permutations(rows):
        centre = np.zeros(2)
        for row in order:
            centre += 0.3 * (row - centre)
        ends.append(centre)
    prototypes = prototypes_at([0.0, 0.0], [50.0, 0.0])
    prototypes.follow(torch.tensor(rows).float(), margin=0.1, rate=0.3)
    assert prototypes.centres.numpy() == pytest.approx(
        np.array([np.mean(ends, 0), [50, 0]]), abs=1e-6
    )


def test_annealing_rises_between_epochs_20_and_40():
    assert annealing(torch.tensor([0, 20, 30, 40, 99])).tolist() == [0, 0, 0.5, 1, 1]


def test_the_memory_samples_each_class_with_its_own_moments():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], [3000, 1000])
    features = rng.normal(size=(4000, 3)) @ [[1, 1, 0], [0, 1, 0], [0, 0, 3]] + 5 * labels[:, None]
    memory = SourceMemory(2, 3)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        memory.fit(torch.tensor(features).float(), torch.tensor(labels))
        drawn, classes = (tensor.numpy() for tensor in memory.sample(40_000))
    assert classes.mean() == pytest.approx(0.25, abs=0.01)
    for k in (0, 1):
        assert drawn[classes == k].mean(0) == pytest.approx(features[labels == k].mean(0), abs=0.1)
        assert np.cov(drawn[classes == k].T) == pytest.approx(
            np.cov(features[labels == k].T), abs=0.3
        )


def test_the_saved_model_holds_no_image(model, turning, tmp_path):
    X = turning.domains[0].X
    deepcopy(model).adapt(X).save(tmp_path / "large")
    small = clone(model).set_params(source_steps=1, episodes=1)
    small.fit(turning.X[:100], turning.y[:100], [X[:10]]).save(tmp_path / "small")
    large, small = (load_file(tmp_path / name) for name in ("large", "small"))
    assert {k: v.shape for k, v in large.items()} == {k: v.shape for k, v in small.items()}
    assert not any(v.numel() % X[0].size == 0 or 28 in v.shape for v in large.values())
    assert turning.X[0].tobytes() not in (tmp_path / "large").read_bytes()


@pytest.mark.parametrize("mechanism", ["prototypes", "attention"])
def test_each_mechanism_switches_off(mechanism):
    stream = moons(n_steps=3, degrees=5)
    on, off = (
        pcada.PCAda(source_steps=20, episodes=3, **{mechanism: flag})
        .fit(stream.X, stream.y, stream.targets[:2])
        .adapt(stream.targets[2])
        for flag in (True, False)
    )
    assert not any(mechanism in name for name in off.model_.state_dict())
    assert not np.allclose(on.predict_proba(stream.X), off.predict_proba(stream.X))


def test_interrupted_meta_training_resumes_to_the_same_model(tmp_path, monkeypatch):
    stream, episode, calls = moons(n_steps=3), episodes.MetaTrainer.episode, []
    data = stream.X, stream.y, stream.targets
    model = pcada.PCAda(source_steps=10, episodes=9)
    monkeypatch.setattr(episodes, "BLOCK", 4)
    unbroken = clone(model).fit(*data)

    def counted(*arguments):
        calls.append(None)
        if len(calls) == 6:
            raise KeyboardInterrupt
        episode(*arguments)

    monkeypatch.setattr(episodes.MetaTrainer, "episode", counted)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(checkpoint=tmp_path / "new" / "checkpoint").fit(*data)
    assert np.array_equal(
        model.fit(*data).predict_proba(stream.X), unbroken.predict_proba(stream.X)
    )
    assert len(calls) == 6 + 5
    with pytest.raises(ValueError, match="other data or other settings"):
        model.fit(stream.X + 1, *data[1:])


@pytest.mark.parametrize(("preset", "is_plain"), [("short", False), ("paper", True)])
def test_the_papers_preset_neither_smooths_nor_shifts(digits, preset, is_plain):
    X, y = (part[:200] for part in digits)
    model = pcada.EAML(preset=preset, source_steps=60, episodes=1, batch_size=16, device="cpu")
    settings, sure = model._settings(), 30 * torch.eye(10)
    assert (settings.error(sure, torch.arange(10)) < 1e-6) == is_plain
    assert (not settings.offsets(torch.zeros(1, 1, 28, 28), (50,)).any()) == is_plain
    assert model.fit(X, y).score(X, y) > 0.5
