import numpy as np
import pytest
import torch
from sklearn.base import clone

import pcada
from cdot.benchmark import check_method, evaluate
from pcada import methods, networks, runtime

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SHORT = [
    pcada.SourceOnly(),
    pcada.SelfTraining(),
    pcada.JAN(steps=16),
    pcada.DANN(steps=16),
    pcada.GDAMF(),
    pcada.EAML(episodes=8, online_steps=16),
    pcada.PCAda(episodes=8, online_steps=16),
    pcada.DriftAdapter(),
]


def last_probabilities(model, stream, step=3, **parameters):
    model = clone(model).set_params(**{"source_steps": 40} | parameters)
    model.fit(stream.X, stream.y, stream.warmup[:step]).adapt(stream.warmup[step])
    return model.predict_proba(stream.warmup[step])


@pytest.mark.parametrize("model", SHORT, ids=lambda model: type(model).__name__)
def test_the_gpu_agrees_with_the_cpu(model, turning, monkeypatch):
    monkeypatch.setattr(networks, "has_bfloat16", lambda device: False)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    # Rounding differs, and each round of self-training magnifies it, so the stream is short.
    cpu, gpu = (last_probabilities(model, turning, 1, device=name) for name in ("cpu", "cuda"))
    assert np.mean(cpu.argmax(axis=1) == gpu.argmax(axis=1)) > 0.85
    assert np.abs(cpu - gpu).mean() < 0.02


@pytest.mark.parametrize("model", SHORT, ids=lambda model: type(model).__name__)
def test_a_replayed_graph_equals_plain_steps_that_never_wait_for_the_gpu(
    model, turning, monkeypatch
):
    replayed = last_probabilities(model, turning, device="cuda")

    def strict_call(self, *inputs):
        torch.cuda.set_sync_debug_mode("error")
        try:
            self.step(*inputs)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(runtime.Replayed, "__call__", strict_call)
    assert last_probabilities(model, turning, device="cuda") == pytest.approx(replayed, abs=1e-4)


@pytest.mark.parametrize("method", [methods.PCADA, methods.DRIFT_ADAPTER, methods.GDAMF])
def test_the_protocol_holds_on_the_gpu(method):
    check_method(method)


@pytest.mark.parametrize("model", SHORT[-2:], ids=lambda model: type(model).__name__)
def test_a_model_from_the_gpu_opens_on_the_cpu(model, turning, tmp_path):
    model = clone(model).set_params(source_steps=100)
    evaluate(model, turning)
    assert model.model_.network.device.type == "cuda"
    model.save(tmp_path / "model")
    X = turning.domains[-1].X
    for device in ("cpu", "cuda"):
        opened = pcada.load(tmp_path / "model", device=device)
        assert opened.predict_proba(X) == pytest.approx(model.predict_proba(X), abs=0.01)
        opened.adapt(X)


def test_resnet_trains_in_a_graph(turning):
    model = pcada.PCAda(backbone="resnet18", pretrained=False, source_steps=100, episodes=20)
    assert (
        model.fit(turning.X, turning.y, turning.warmup)
        .locate(turning.X)
        .score(turning.X, turning.y)
        > 0.8
    )
