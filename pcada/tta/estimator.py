"""What the test-time baselines share: a copy of a trained classifier, and one pass a batch."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from torch import Tensor, nn

from cdot.tracking.inputs import column_names, in_column_order

from ..estimator import Limits, SourceOnly, check_limits
from ..inputs import Layout
from ..networks import normalised_backbone
from ..own.inputs import read_rows
from ..own.network import blocks, logits_of
from ..runtime import choose_device, seeded

MIN_BATCH_ROWS = 2


@dataclass(kw_only=True, eq=False, repr=False)
class TestTimeAdapter(ClassifierMixin, BaseEstimator):
    """`adapt` labels a batch as the method's paper does, and `predict` hands those labels back.

    Any other row is labelled as if it had come with that batch, without counting towards it.

    Parameters
    ----------
    model : a trained classifier that returns logits, or an object with `logits`. It is copied,
        and needs no `fit`. Labels are the positions of its outputs. With None, `fit` trains
        `SourceOnly`'s network, with batch normalisation.
    source_steps, progress : as in `SourceOnly`, where `fit` trains.
    device : "cpu" or "cuda". None takes a GPU where there is one.
    random_state : the seed.
    """

    model: nn.Module | None = None
    source_steps: int | None = None
    device: str | None = None
    progress: bool = True
    random_state: int | None = 0

    if TYPE_CHECKING:
        model_: nn.Module = field(init=False)
        _layout: Layout | None = field(init=False)
        _latest: tuple[Tensor, Tensor] | None = field(init=False)

    _limits: ClassVar[Limits] = {}

    @torch.inference_mode(False)
    def fit(self, X: Any = None, y: Any = None, warmup: Iterable[ArrayLike] = ()) -> Self:
        """Start afresh from `model`, or else learn `X` and `y`. Then adapt to each of `warmup`."""
        check_limits(self, self._limits)
        device = choose_device(self.device)
        if self.model is None:
            source = self._train(X, y)
            module, self._layout, self.classes_ = source.model_, source._layout, source.classes_
        elif isinstance(self.model, nn.Module):
            module, self._layout = deepcopy(self.model), None
        else:
            raise ValueError(f"model must be an nn.Module, not a {type(self.model).__name__}.")
        self._prepare(module.to(device).eval().requires_grad_(False))
        self.model_, self._device, self._latest = module, device, None
        self._columns = column_names(X)
        for batch in warmup:
            self.adapt(batch)
        return self

    @torch.inference_mode(False)
    def adapt(self, X: ArrayLike) -> Self:
        """Follow the stream to the unlabelled batch `X`. A single row is skipped."""
        batch = self._read(X, "the batch")
        if len(batch) >= MIN_BATCH_ROWS:
            self._latest = None
            self._latest = batch, self._step(batch).detach()
            self._columns = self._columns or column_names(X)
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """The label of each row, as of the latest batch."""
        codes = self.predict_proba(X).argmax(axis=1)
        return codes if self._layout is None else self.classes_[codes]

    @torch.inference_mode(False)
    def predict_proba(self, X: ArrayLike) -> NDArray:
        """The probability of each class, for each row."""
        rows = self._read(X, "X")
        if self._latest is not None and torch.equal(rows, self._latest[0]):
            logits = self._latest[1]
        else:
            parts = blocks(rows) if len(rows) else [rows]
            with torch.no_grad():
                logits = torch.cat([self._classify(block) for block in parts])
        return logits.cpu().double().softmax(dim=1).numpy()

    def _prepare(self, module: nn.Module) -> None:
        """Set the method up on a frozen copy of the network."""

    def _step(self, batch: Tensor) -> Tensor:
        """Adapt to `batch`, and return its logits."""
        raise NotImplementedError

    def _classify(self, rows: Tensor) -> Tensor:
        return self._logits(rows)

    def _logits(self, rows: Tensor) -> Tensor:
        try:
            logits = logits_of(self.model_(rows))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise ValueError(
                f"The model cannot take {rows.dtype} of shape {tuple(rows.shape)}: {error}"
            ) from error
        if logits.ndim != 2:
            raise ValueError("The model must return logits of shape (n, classes).")
        return logits

    def _train(self, X: ArrayLike, y: ArrayLike) -> SourceOnly:
        if X is None:
            raise NotFittedError("Pass a trained classifier as model=, or call fit(X, y) first.")
        with seeded(torch.device("cpu"), self.random_state or 0):
            backbone = normalised_backbone(Layout.of(X).shape)
        return SourceOnly(
            backbone=backbone,
            pretrained=isinstance(backbone, str),
            source_steps=self.source_steps,
            device=self.device,
            progress=self.progress,
            random_state=self.random_state,
        ).fit(X, y)

    def _read(self, X: ArrayLike, what: str) -> Tensor:
        if not hasattr(self, "model_"):
            self.fit()
        if self._layout is not None:
            return self._layout.read(X, what).to(self._device)
        rows = read_rows(in_column_order(X, self._columns, what), what)
        dtype = next(self.model_.parameters(), rows).dtype if rows.is_floating_point() else None
        # On a CPU, GroupNorm's backward pass can crash on a channels-last input.
        return rows.to(self._device, dtype).contiguous()
