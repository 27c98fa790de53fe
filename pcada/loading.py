"""Opening a saved model."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from . import storage
from .baselines import DANN, GDAMF, JAN, SelfTraining
from .drift.estimator import DriftAdapter
from .estimator import SourceOnly, Step
from .inputs import Layout
from .meta.estimator import EAML, PCAda
from .networks import Network
from .own.storage import STATE_KEY, unpack
from .runtime import choose_device, seeded, torch_defaults

METHODS: dict[str, type[SourceOnly]] = {
    method.__name__: method
    for method in (SourceOnly, SelfTraining, DANN, JAN, GDAMF, EAML, PCAda, DriftAdapter)
}
# What earlier files call some of a step's figures.
RENAMED_FIGURES = {"doubt": "divergence"}


def load(
    path: storage.PathLike,
    *,
    device: str | None = None,
    backbone: nn.Module | None = None,
    model: nn.Module | None = None,
) -> Any:
    """Read what `save` wrote, onto any device.

    No weights are downloaded. An `hf-hub:` backbone reads its configuration from the Hugging Face
    hub, or from the hub's local cache.

    The file holds weights and no code, so a model that was built on a module of your own needs
    a module of the same kind as `backbone`, or as `model` if that is how it was given. The module
    is copied, and the copy takes the file's weights.
    """
    header, tensors = storage.read(path, "model")
    if header["method"] not in METHODS:
        raise ValueError(f"{path} holds a {header['method']}, which is not a method of pcada.")
    parameters = header["parameters"] | {"device": device}
    classes = np.array(header["classes"], dtype=header["class_type"])
    history = [_step(position, saved) for position, saved in enumerate(header["history"])]
    chosen = choose_device(device)
    if STATE_KEY in header:
        if not isinstance(model, nn.Module):
            raise ValueError(
                f"{path} was built on your own model. Pass a module of the same "
                "architecture as model=."
            )
        try:
            with torch_defaults():
                state = unpack(header[STATE_KEY], tensors, model, chosen)
        except RuntimeError as error:
            raise ValueError(f"The weights in {path} do not fit the model: {error}") from error
        adapter = DriftAdapter(**parameters | {"model": model})
        return adapter._take(state, classes, header["seed"], history, header["columns"])
    if model is not None:
        raise ValueError(f"{path} holds its own network. Load it without model=.")
    if parameters["backbone"] is None:
        if backbone is None:
            raise ValueError(
                f"{path} was built on your own backbone. Pass a module of the same "
                "architecture as backbone=."
            )
        parameters["backbone"] = backbone
    estimator = METHODS[header["method"]](**parameters)
    layout = Layout(**header["layout"] | {"shape": tuple(header["layout"]["shape"])})
    with seeded(chosen, header["seed"]):
        network = Network(estimator.backbone, layout.shape, len(classes), pretrained=False)
        built = estimator._build(network)
    try:
        storage.restore(built, tensors)
    except RuntimeError as error:
        raise ValueError(f"The weights in {path} do not fit the backbone: {error}") from error
    return estimator._adopt(built.to(chosen), layout, classes, header["seed"], history)


def _step(position: int, saved: dict[str, Any]) -> Step:
    """JSON has no tuples, and format 1 did not number its steps."""
    fields: dict[str, Any] = {
        name: tuple(item) if isinstance(item, list) else item for name, item in saved.items()
    }
    fields["figures"] = {
        RENAMED_FIGURES.get(name, name): value for name, value in fields["figures"].items()
    }
    return replace(Step(**fields), step=position)
