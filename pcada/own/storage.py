"""An adaptation state as a JSON description and a set of tensors, neither of which holds code."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .alignment import Aligner, Alignment
from .family import Reference
from .moments import Moments, TokenMoments
from .network import Tapped
from .priors import PriorEstimate
from .settings import Settings
from .source import Source
from .spectrum import Spectrum
from .state import AdaptationState
from .student import Student

# The entry of a file's header that holds the state.
STATE_KEY = "follower"
KINDS = {
    kind.__name__: kind
    for kind in (
        *(AdaptationState, Aligner, Alignment, Source, Reference),
        *(Moments, TokenMoments, Spectrum, Settings, PriorEstimate, Student),
    )
}
# What earlier files call some kinds and fields, and the settings of theirs that are gone.
RENAMED = {"Follower": "AdaptationState", "Mix": "PriorEstimate", "shares": "priors"}
RETIRED = {"firmness", "glance", "glance_evidence"}


def pack(state: AdaptationState) -> tuple[Any, dict[str, Tensor]]:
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
            attributes = {each.name: describe(getattr(value, each.name)) for each in fields(value)}
            return [type(value).__name__, attributes]
        return value

    return describe(replace(state, latest=None)), tensors


def unpack(
    description: Any, tensors: dict[str, Tensor], module: nn.Module, device: torch.device
) -> AdaptationState:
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
        attributes = {name: build(each) for name, each in content.items()}
        if kind == "dict":
            return attributes
        kept = {RENAMED.get(name, name): attributes[name] for name in attributes.keys() - RETIRED}
        return KINDS[RENAMED.get(kind) or kind](**kept)

    return build(description)
