"""The network that every method shares: a scaler, a feature extractor φ and a head f_θ."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cdot.tracking.sampling import winsorised

from .runtime import has_bfloat16

LENET_SIDE, LARGEST_SIDE_FOR_LENET = 28, 48
HIDDEN_UNITS, MLP_UNITS = 500, 128
RESNET_18 = "resnet18.a1_in1k"
# A table's cell is held to this many standard deviations, so that float32 cannot overflow.
FURTHEST = 1e6
# Inference goes through this many numbers at a time.
BLOCK_SIZE = 2**18


class Outputs(NamedTuple):
    """The head's two layers, which joint MMD compares."""

    hidden: Tensor
    logits: Tensor

    def take(self, index: slice) -> "Outputs":
        return Outputs(self.hidden[index], self.logits[index])


class Scaler(nn.Module):
    """Gives each column of the source, or each colour channel, mean 0 and variance 1."""

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        per_channel = (shape[0], *[1] * len(shape[1:]))
        dtype = torch.float32 if len(shape) > 1 else torch.float64
        self.register_buffer("mean", torch.zeros(per_channel, dtype=dtype))
        self.register_buffer("spread", torch.ones(per_channel, dtype=dtype))

    def fit(self, source: Tensor) -> None:
        rows = source[:: 1 + source.numel() // 2**23].double()
        if source.ndim == 2:
            # One outlier must not squeeze all the other rows together.
            rows = torch.from_numpy(winsorised(rows.cpu().numpy()))
        spread, mean = torch.std_mean(rows.transpose(0, 1).flatten(1), dim=1)
        self.mean.copy_(mean.view_as(self.mean))
        self.spread.copy_(spread.where(spread > 1e-12 * mean.abs(), 1).view_as(self.spread))

    def forward(self, raw: Tensor) -> Tensor:
        scaled = (raw - self.mean) / self.spread
        return scaled if raw.ndim > 2 else scaled.clamp(-FURTHEST, FURTHEST).float()


class Head(nn.Module):
    def __init__(self, n_features: int, n_hidden: int, n_classes: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(n_features, n_hidden), nn.Linear(n_hidden, n_classes)

    def forward(self, features: Tensor) -> Outputs:
        hidden = self.first(features).relu()
        return Outputs(hidden, self.second(hidden))


class Network(nn.Module):
    """`backbone` is "auto", "lenet", "mlp", the name of a timm model, or a module to copy."""

    def __init__(
        self, backbone: str | nn.Module, shape: tuple[int, ...], n_classes: int, pretrained: bool
    ) -> None:
        super().__init__()
        chosen = _choose_backbone(shape) if backbone == "auto" else backbone
        self.has_images, self.n_classes = len(shape) > 1, n_classes
        self.is_built_in = chosen in ("lenet", "mlp")
        self.is_pretrained = pretrained and not self.is_built_in
        # Other modules may branch on their data, which a CUDA graph cannot record.
        self.is_static = self.is_built_in or str(chosen).startswith("resnet")
        self.scaler = Scaler(shape)
        self.extractor = _make_extractor(chosen, shape, pretrained)
        with _narrow_convolutions(self.extractor) as narrow:
            feature_shape = _feature_shape(self.extractor, shape)
        # Eight bits of mantissa suit pixels, but would blur the columns of a table.
        self.suits_bfloat16 = self.has_images and not narrow
        self.n_channels, self.n_features = feature_shape[0], prod(feature_shape)
        self.head = Head(self.n_features, HIDDEN_UNITS if self.has_images else MLP_UNITS, n_classes)
        self.layout = torch.channels_last if self.has_images else torch.contiguous_format
        if isinstance(backbone, nn.Module):
            self.layout = torch.contiguous_format  # the user's forward may call view
        self.extractor.to(memory_format=self.layout)
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.scaler.mean.device

    @property
    def can_replay(self) -> bool:
        return self.is_static and self.device.type == "cuda"

    def features(self, scaled: Tensor, fast: bool = False) -> Tensor:
        """φ(x), one flat row an input. `fast` allows bfloat16, and is for training."""
        with self._precision(fast):
            return self.extractor(scaled.to(memory_format=self.layout)).flatten(1).float()

    def classify(self, features: Tensor, fast: bool = False) -> Outputs:
        with self._precision(fast):
            hidden, logits = self.head(features)
        return Outputs(hidden.float(), logits.float())

    def forward(self, scaled: Tensor, fast: bool = False) -> Outputs:
        return self.classify(self.features(scaled, fast), fast)

    def probabilities(self, scaled: Tensor) -> Tensor:
        return self.in_blocks(lambda block: self(block).logits.softmax(dim=1), scaled).cpu()

    @torch.no_grad()
    def in_blocks(self, function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """Apply `function` to `rows` a block at a time, on the network's device."""
        size = BLOCK_SIZE * (32 if self.device.type == "cuda" else 1)
        n_rows = max(16, size // max(prod(rows.shape[1:]), MLP_UNITS))
        return torch.cat([function(block.to(self.device)) for block in rows.split(n_rows)])

    def _precision(self, fast: bool) -> torch.autocast:
        enabled = fast and self.suits_bfloat16 and has_bfloat16(self.device)
        return torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False)


def lenet(channels: int, height: int, width: int) -> nn.Sequential:
    """The paper's two convolutions. Images of another size are resampled to 28 × 28."""
    resample = (height, width) != (LENET_SIDE, LENET_SIDE)
    return nn.Sequential(
        nn.AdaptiveAvgPool2d(LENET_SIDE) if resample else nn.Identity(),
        *(nn.Conv2d(channels, 20, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.ReLU()),
    )


def mlp(n_inputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Flatten(), nn.Linear(n_inputs, MLP_UNITS), nn.ReLU())


def normalised_backbone(shape: tuple[int, ...]) -> str | nn.Module:
    """The "auto" backbone, with batch normalisation after each layer of weights if it has none."""
    chosen = _choose_backbone(shape)
    if chosen == RESNET_18:
        return chosen
    layers = nn.Sequential()
    for layer in mlp(*shape) if chosen == "mlp" else lenet(*shape):
        layers.append(layer)
        if isinstance(layer, nn.Conv2d):
            layers.append(nn.BatchNorm2d(layer.out_channels))
        elif isinstance(layer, nn.Linear):
            layers.append(nn.BatchNorm1d(layer.out_features))
    return layers


def _choose_backbone(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return "mlp"
    return "lenet" if max(shape[1:]) <= LARGEST_SIDE_FOR_LENET else RESNET_18


def _make_extractor(backbone: object, shape: tuple[int, ...], pretrained: bool) -> nn.Module:
    if isinstance(backbone, nn.Module):
        return deepcopy(backbone).cpu()
    if backbone == "mlp":
        return mlp(prod(shape))
    if backbone != "lenet":
        import timm  # here, because it takes seconds

        if not (isinstance(backbone, str) and (":" in backbone or timm.is_model(backbone))):
            raise ValueError(
                "backbone must be 'auto', 'lenet', 'mlp', the name of a timm model or an "
                f"nn.Module, not {backbone!r}."
            )
    if len(shape) == 1:
        raise ValueError(f"The backbone {backbone!r} takes images. For a table use 'mlp'.")
    if backbone == "lenet":
        return lenet(*shape)
    name = RESNET_18 if backbone == "resnet18" else str(backbone)
    try:
        model = timm.create_model(name, pretrained=pretrained, num_classes=0, in_chans=shape[0])
    except (AssertionError, KeyError, OSError, RuntimeError) as error:
        raise ValueError(f"timm cannot build the backbone {name!r}: {error!r}") from error
    config = getattr(model, "pretrained_cfg", {})
    if config.get("fixed_input_size") and (size := tuple(config["input_size"][1:])) != shape[1:]:
        return nn.Sequential(nn.Upsample(size, mode="bilinear"), model)
    return model


@contextmanager
def _narrow_convolutions(extractor: nn.Module) -> Iterator[list[nn.Module]]:
    """Collect the convolutions that meet an input narrower than their stride.

    In bfloat16, torch's CPU kernel fills their weights' gradient from uninitialised memory.
    """
    narrow: list[nn.Module] = []

    def inspect(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        if any(images.shape[-1] < layer.stride[-1] for images in inputs):
            narrow.append(layer)

    with ExitStack() as hooks:
        for layer in extractor.modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_pre_hook(inspect))
        yield narrow


@torch.no_grad()
def _feature_shape(extractor: nn.Module, shape: tuple[int, ...]) -> tuple[int, ...]:
    try:
        features = extractor.eval()(torch.zeros(2, *shape))
    except RuntimeError as error:
        raise ValueError(f"The backbone cannot take inputs of shape {shape}: {error}") from error
    if not isinstance(features, Tensor) or features.ndim < 2:
        raise ValueError("The backbone must return one tensor, of shape (n, channels, ...).")
    return tuple(features.shape[1:])
