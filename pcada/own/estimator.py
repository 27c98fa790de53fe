"""The calls of a deep method, for a model that comes trained."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from cdot.tracking.inputs import column_names, in_column_order

from .. import storage
from ..estimator import Locating, Step
from ..runtime import choose_device
from .alignment import Aligner
from .inputs import read_labels, read_rows
from .network import Tapped
from .settings import Settings
from .source import Source
from .state import AdaptationState
from .storage import STATE_KEY, pack

MAX_SOURCE_ROWS = 4096


@dataclass(kw_only=True, eq=False, repr=False)
class OwnModel(Locating):
    """Given `model`, it follows that module. Otherwise it trains a network, as its base does."""

    model: nn.Module | None = None

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, warmup: Iterable[ArrayLike] = ()
    ) -> Self:
        """Learn from the source, and then from the unlabelled `warmup` domains, in time order.

        With `model`, nothing is trained on the source, `X` may be a sample of it, and `y` is
        optional.
        """
        if self.model is None:
            return super().fit(X, y, warmup)  # type: ignore[arg-type]
        self._check_parameters()
        rows = read_rows(X, "the source")
        if len(rows) < 2:
            raise ValueError(f"The source has {len(rows)} rows, and needs at least two.")
        state, classes, seed = self._start(rows, y, is_source=True)
        for i, X_later in enumerate(warmup):
            what = f"warm-up batch {i}"
            batch = read_rows(in_column_order(X_later, column_names(X), what), what, state.like)
            state = self._follow(state, batch, seed)[0]
        return self._take(state, classes, seed, [], column_names(X))

    def adapt(self, X: ArrayLike) -> Self:
        """Follow the stream to the unlabelled batch `X`."""
        if self.model is None or hasattr(self, "model_"):
            return self._advance(self._read(X))
        rows = self._read(X)
        if len(rows):
            started = type(self)(**self.get_params(deep=False))
            started._take(*self._start(rows), [], column_names(X))
            self.__dict__.update(started._advance(rows).__dict__)
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """The label of each row, as of the latest batch."""
        if self.model is None or hasattr(self, "model_"):
            return super().predict(X)
        return self._output(X, "logits").argmax(dim=1).numpy()

    def locate(self, X: ArrayLike) -> Self:
        """Estimate the drift of the domain that `X` comes from, and change no weight."""
        if self.model is None:
            return super().locate(X)
        rows = self._read(X, "X")
        if len(rows):
            if not hasattr(self, "model_"):
                self._take(*self._start(rows), [], column_names(X))
            with torch.no_grad():
                self.model_ = self.model_.located(rows)
        return self

    def to_module(self) -> nn.Module:
        """The adapted `model`, as a separate module from a batch to logits that adapts no more."""
        if self.model is None or not hasattr(self, "model_"):
            raise ValueError(
                "to_module needs an adapter that was given model=, and has been fitted or adapted."
            )
        return self.model_.module(copy=True)

    def save(self, path: storage.PathLike) -> None:
        """Write one safetensors file, from which `pcada.load` carries on exactly."""
        if self.model is None:
            return super().save(path)
        check_is_fitted(self)
        description, tensors = pack(self.model_)
        header = self._header(self.get_params(deep=False) | {"model": None})
        header |= {STATE_KEY: description, "columns": self._columns}
        return storage.write(path, "model", header, tensors)

    def _settings(self) -> Settings:
        return Settings()

    def _start(
        self, rows: Tensor, y: ArrayLike | None = None, is_source: bool = False
    ) -> tuple[AdaptationState, NDArray, int]:
        self._check_parameters()
        assert self.model is not None
        if not len(rows):
            raise ValueError("X has no rows, and the model has not yet seen any.")
        seed = int(check_random_state(self.random_state).randint(2**31))
        with torch.inference_mode(False), torch.no_grad():
            network = Tapped(self.model, choose_device(self.device))
            families, n_classes = network.survey(rows)
            classes, labels = read_labels(y, len(rows), n_classes)
            if is_source:
                kept = np.random.default_rng(seed).permutation(len(rows))[:MAX_SOURCE_ROWS]
                labels = None if labels is None else labels[kept]
                source = Source.of_sample(network, families, rows[kept], labels)
            else:
                source = Source.of_model(network, families, n_classes)
        aligner = Aligner(network, {each.site: each for each in families}, source, self._settings())
        return AdaptationState.start(aligner, rows), classes, seed

    def _take(
        self,
        state: AdaptationState,
        classes: NDArray,
        seed: int,
        history: list[Step],
        columns: list[str] | None,
    ) -> Self:
        self._columns = columns
        return self._adopt(state, None, classes, seed, history)  # type: ignore[arg-type]

    def _follow(
        self, state: AdaptationState, batch: Tensor, *keys: int
    ) -> tuple[AdaptationState, Step]:
        if not len(batch):
            return state, Step(status="skipped", reason="the batch is empty")
        current = replace(state, aligner=replace(state.aligner, rules=self._settings()))
        with torch.inference_mode(False), torch.no_grad():
            try:
                return current.after(batch, keys)
            except FloatingPointError:
                return state, Step(status="skipped", reason="the step diverged, and was undone")

    def _attempt(self, batch: Tensor, *more: Any) -> tuple[Any, Step]:
        if self.model is None:
            return super()._attempt(batch, *more)
        return self._follow(self.model_, batch, self._seed, 1 + self._steps_taken)

    def _read(self, X: ArrayLike, what: str | None = None) -> Tensor:
        if self.model is None:
            return super()._read(X, what)
        like = self.model_.like if hasattr(self, "model_") else None
        what = what or f"batch {len(getattr(self, 'history_', ()))}"
        return read_rows(in_column_order(X, getattr(self, "_columns", None), what), what, like)

    def _output(self, X: ArrayLike, layer: str) -> Tensor:
        if self.model is None:
            return super()._output(X, layer)
        rows = self._read(X, "X")
        with torch.no_grad():
            state = self.model_ if hasattr(self, "model_") else self._start(rows)[0]
            return state.logits(rows)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.model is None:
            return
        if not isinstance(self.model, nn.Module) or isinstance(self.model, torch.jit.ScriptModule):
            raise TypeError(
                "model must be a torch.nn.Module that is not TorchScript, not a "
                f"{type(self.model).__name__}."
            )
        if self.backbone != "auto" or self.source_steps is not None:
            raise ValueError(
                "backbone and source_steps do not apply with model=, which comes trained."
            )
