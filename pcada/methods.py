"""The deep methods as `cdot bench` runs them. setup.cfg gives each its name."""

from typing import Any

from cdot import CDOT
from cdot.benchmark import Method

from . import baselines, estimator
from .drift.estimator import DriftAdapter
from .meta import estimator as meta
from .tta import batch_statistics, lame, roid, tent

BOUGHT_LABELS = 8
FEW_EPISODES = {"episodes": 2, "batch_size": 8, "online_steps": 1}


def _method(
    kind: type, summary: str, quick: dict[str, Any] | None = None, labels: int = 0, **given: Any
) -> Method:
    quick = {"source_steps": 4} | (quick or {})
    return Method(kind(progress=False, **given), summary, labels_per_domain=labels, quick=quick)


SOURCE_ONLY = _method(estimator.SourceOnly, "a neural network, never adapted")
SELF_TRAINING = _method(baselines.SelfTraining, "gradual self-training with label smoothing")
DANN = _method(baselines.DANN, "domain-adversarial training; keeps the source", {"steps": 1})
JAN = _method(baselines.JAN, "joint MMD to each domain; keeps the source", {"steps": 1})
GDAMF = _method(baselines.GDAMF, "fine-tunes on the labels it buys", {"steps": 1}, BOUGHT_LABELS)
BATCH_STATISTICS = _method(batch_statistics.BatchStatistics, "normalises each batch by itself")
TENT = _method(tent.TENT, "entropy minimisation on the normalisation layers")
ROID = _method(roid.ROID, "weighted self-training, shrunk toward the source")
LAME = _method(lame.LAME, "draws neighbouring rows to the same label")
EAML = _method(meta.EAML, "meta-learned features with an adapted head", FEW_EPISODES)
PCADA = _method(meta.PCAda, "PCAda, on its short schedule", FEW_EPISODES)
DRIFT_ADAPTER = _method(DriftAdapter, "learns the drift and undoes it")
DRIFT_ADAPTER_LINEAR = _method(DriftAdapter, "the same, without warps", families=("linear",))
CDOT_ON_FEATURES = Method(
    CDOT(transformer=estimator.SourceOnly(progress=False)),
    "CDOT on the features of a frozen network",
    quick={"transformer__source_steps": 4},
)
