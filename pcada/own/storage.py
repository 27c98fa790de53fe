"""A follower as a JSON description and a set of tensors, neither of which holds code."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .alignment import Aligner, Alignment
from .family import Reference
from .follower import Follower
from .moments import Moments, TokenMoments
from .network import Tapped
from .settings import Settings
from .shares import Mix
from .source import Source
from .spectrum import Spectrum
from .student import Student

KINDS = {
    kind.__name__: kind
    for kind in (
        *(Follower, Aligner, Alignment, Source, Reference),
        *(Moments, TokenMoments, Spectrum, Settings, Mix, Student),
    )
}


def pack(follower: Follower) -> tuple[Any, dict[str, Tensor]]:
    tensors: dict[str, Tensor] = {}

    def keep(tensor: Tensor) -> str:
        name = str(len(tensors))
        tensors[name] = tensor
        return name

    def describe(value: Any) -> Any:
        if isinstance(value, Tensor):
            return ["tensor", keep(value)]
        if isinstance(value, np.ndarray):
            return ["array", keep(torch.tensor(value))]
        if isinstance(value, Tapped):
            weights = {name: keep(each) for name, each in value.module.state_dict().items()}
            return ["network", {"weights": weights, "channels_last": value.channels_last}]
        if isinstance(value, dict):
            return ["dict", {name: describe(each) for name, each in value.items()}]
        if is_dataclass(value):
            parts = {each.name: describe(getattr(value, each.name)) for each in fields(value)}
            return [type(value).__name__, parts]
        return value

    return describe(replace(follower, latest=None)), tensors


def unpack(
    description: Any, tensors: dict[str, Tensor], module: nn.Module, device: torch.device
) -> Follower:
    """The file's weights go into copies of `module`."""

    def build(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        kind, content = value
        if kind == "tensor":
            return tensors[content].to(device)
        if kind == "array":
            return tensors[content].numpy()
        if kind == "network":
            network = Tapped(module, device)
            weights = {name: tensors[key] for name, key in content["weights"].items()}
            network.module.load_state_dict(weights)
            network.channels_last = content["channels_last"]
            return network
        parts = {name: build(each) for name, each in content.items()}
        return parts if kind == "dict" else KINDS[kind](**parts)

    return build(description)
