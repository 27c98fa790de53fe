"""What every deep method shares: checks, pre-training, prediction and saving."""

import math
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from cdot.tracking.inputs import encode_source_labels
from cdot.tracking.report import StepReport, warn_if_newly_uncertain

from . import storage
from .inputs import Layout
from .networks import Network, Outputs
from .runtime import choose_device, seeded, torch_defaults
from .seeding import current_seed
from .training import BATCH_SIZE, train_on_labels

MIN_BATCH_ROWS = 8
RATE_FROM_SCRATCH, RATE_IF_PRETRAINED = 3e-3, 1e-3

# The type of a numeric parameter, then its least and greatest values.
Limits = dict[str, tuple[type, float, float | None]]


@dataclass(frozen=True, kw_only=True)
class Step(StepReport):
    """What one call of `adapt` did, with the method's own measurements in `figures`.

    A field that the method does not estimate, such as `column_drift`, keeps its default.
    """

    figures: dict[str, Any] = field(default_factory=dict, hash=False)


class Model(nn.Module):
    """All that a method has learned. A method that keeps more than a network extends it."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, raw: Tensor) -> Outputs:
        return self.network(self.network.scaler(raw))

    def probabilities(self, raw: Tensor) -> Tensor:
        return self.network.in_blocks(lambda block: self(block).logits.softmax(dim=1), raw).cpu()


@dataclass(kw_only=True, eq=False, repr=False)
class SourceOnly(ClassifierMixin, TransformerMixin, BaseEstimator):
    """A network that is trained on the source and never adapted. Every deep method extends it.

    Parameters
    ----------
    backbone : "auto", "lenet", "mlp", the name of a timm model, or an `nn.Module` that returns
        features (it is copied). "auto" is an MLP for tables, LeNet for images of up to 48 pixels
        a side, and ResNet-18 for larger ones.
    pretrained : whether a timm model starts from its published weights, which it downloads.
        Such a model, or a module of your own, is then trained more gently.
    source_steps : steps of 128 rows on the source. None chooses by the source's size.
    device : "cpu" or "cuda". None takes a GPU where there is one.
    progress : show progress bars, on a terminal.
    random_state : the seed.
    """

    backbone: str | nn.Module = "auto"
    pretrained: bool = True
    source_steps: int | None = None
    device: str | None = None
    progress: bool = True
    random_state: int | None = 0

    if TYPE_CHECKING:
        model_: Any = field(init=False)
        history_: list[Step] = field(init=False)
        _seed: int = field(init=False)

    _limits: ClassVar[Limits] = {"source_steps": (Integral, 1, None)}

    @torch_defaults()
    def fit(self, X: ArrayLike, y: ArrayLike, warmup: Iterable[ArrayLike] = ()) -> Self:
        """Learn from the labelled source and the unlabelled `warmup` domains, in time order."""
        self._check_parameters()
        device, layout = choose_device(self.device), Layout.of(X)
        source = layout.read(X, "the source")
        classes, codes = encode_source_labels(y, len(source))
        domains = [layout.read(batch, f"warm-up batch {i}") for i, batch in enumerate(warmup)]
        domains = [domain for domain in domains if len(domain) >= MIN_BATCH_ROWS]
        seed = int(check_random_state(self.random_state).randint(2**31))
        with seeded(device, seed):
            model = self._build(Network(self.backbone, layout.shape, len(classes), self.pretrained))
            model.network.scaler.fit(source)
            self._learn(model.to(device), source, torch.from_numpy(codes), domains)
        if not _is_finite(model):
            raise ValueError("Training diverged. Lower the learning rates, or check the source.")
        return self._adopt(model, layout, classes, seed, [])

    def adapt(self, X: ArrayLike) -> Self:
        """Follow the stream to the unlabelled batch `X`. A tiny batch is skipped."""
        return self._advance(self._read(X))

    def predict(self, X: ArrayLike) -> NDArray:
        """The label of each row, as of the latest batch."""
        codes = self._output(X, "logits").argmax(dim=1).numpy()
        return self.classes_[codes]

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """The probability of each of `classes_`, for each row."""
        return self._output(X, "logits").double().softmax(dim=1).numpy()

    def transform(self, X: ArrayLike) -> NDArray:
        """The features of each row: the network's last hidden layer."""
        return self._output(X, "hidden").numpy()

    def save(self, path: storage.PathLike) -> None:
        """Write one safetensors file, from which `pcada.load` carries on exactly."""
        check_is_fitted(self)
        parameters = self.get_params(deep=False)
        if isinstance(self.backbone, nn.Module):
            parameters["backbone"] = None
        header = self._header(parameters) | {"layout": asdict(self._layout)}
        storage.write(path, "model", header, self.model_.state_dict())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _header(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return {
            "method": type(self).__name__,
            "parameters": parameters,
            "classes": self.classes_.tolist(),
            "class_type": self.classes_.dtype.str,
            "seed": self._seed,
            "history": [asdict(step) for step in self.history_],
        }

    def _build(self, network: Network) -> Any:
        return Model(network)

    def _learn(self, model: Any, source: Tensor, labels: Tensor, warmup: list[Tensor]) -> None:
        self._pretrain(model.network, source, labels)

    def _step(self, model: Any, batch: Tensor) -> Step:
        return Step(reason="this method does not adapt")

    def _pretrain(self, network: Network, source: Tensor, labels: Tensor) -> None:
        passes, fewest = (5, 100) if network.is_pretrained else (40, 300)
        steps = self.source_steps or int(np.clip(passes * len(source) / BATCH_SIZE, fewest, 1500))
        rate = RATE_IF_PRETRAINED if network.is_pretrained else RATE_FROM_SCRATCH
        # Only here does batch normalisation learn: later batches may be too small to trust.
        network.train()
        title = self._title("Learning the source")
        # A seed of its own gives every method the same pre-trained network.
        with seeded(network.device, current_seed()):
            train_on_labels(network, source, labels, steps, rate, network.scaler, title)
        network.eval()

    def _advance(self, batch: Tensor, *more: Any) -> Self:
        self._check_parameters()
        model, step = self._attempt(batch, *more)
        step = replace(step, step=len(self.history_), n_rows=len(batch))
        warn_if_newly_uncertain(step, self.history_, stacklevel=3)
        self.model_ = model
        self.history_.append(step)
        self._steps_taken += step.status != "skipped"
        return self

    @torch_defaults()
    def _attempt(self, batch: Tensor, *more: Any) -> tuple[Any, Step]:
        """A copy takes the step, so that an error or an interruption leaves the model whole."""
        if len(batch) < MIN_BATCH_ROWS:
            return self.model_, Step(status="skipped", reason=f"fewer than {MIN_BATCH_ROWS} rows")
        model = deepcopy(self.model_)
        with seeded(model.network.device, self._seed, 1 + self._steps_taken):
            step = self._step(model, batch, *more)
        if not _is_finite(model):
            return self.model_, Step(status="skipped", reason="the step diverged, and was undone")
        return model, step

    def _adopt(
        self, model: Any, layout: Layout, classes: NDArray, seed: int, history: list[Step]
    ) -> Self:
        self.model_ = model
        self.classes_, self.history_ = classes, history
        self._layout, self._seed = layout, seed
        self._steps_taken: int = sum(step.status != "skipped" for step in history)
        return self

    @torch_defaults()
    def _read(self, X: ArrayLike, what: str | None = None) -> Tensor:
        check_is_fitted(self)
        return self._layout.read(X, what or f"batch {len(self.history_)}")

    @torch_defaults()
    def _output(self, X: ArrayLike, layer: str) -> Tensor:
        rows = self._read(X, "X")
        # Some backbones refuse an empty batch.
        inputs = rows if len(rows) else torch.zeros(1, *rows.shape[1:])
        model = self.model_
        return model.network.in_blocks(lambda block: getattr(model(block), layer).cpu(), inputs)[
            : len(rows)
        ]

    def _title(self, text: str) -> str | None:
        return text if self.progress else None

    def _check_parameters(self) -> None:
        check_limits(self, SourceOnly._limits | self._limits)


class Locating(SourceOnly):
    """A method whose predictions depend on its estimate of the current domain."""

    def locate(self, X: ArrayLike) -> Self:
        """Estimate the drift of the domain that `X` comes from, and change no weight."""
        batch = self._read(X, "X")
        if len(batch) >= MIN_BATCH_ROWS:
            with seeded(self.model_.network.device, self._seed):
                self.model_.locate(batch)
        return self


def check_limits(estimator: BaseEstimator, limits: Limits) -> None:
    """A parameter may be None only where that is its default."""
    for name, (kind, least, most) in limits.items():
        value, default = getattr(estimator, name), getattr(type(estimator), name)
        if value is not None or default is not None:
            check_scalar(value, name, kind, min_val=least, max_val=most)


def _is_finite(model: nn.Module) -> bool:
    # One by one, since a model on a GPU may keep some of its state on the CPU.
    return all(math.isfinite(tensor.sum()) for tensor in model.state_dict().values())
