"""Files of tensors with a JSON header. They hold no code, so reading one runs none."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from cdot.files import check_format, parsing, replacing

FORMAT = 2
# The tensors that have another name in a file.
SAVED_AS = {"source_divergence": "usual_doubt"}
PathLike = str | os.PathLike[str]


def write(path: PathLike, kind: str, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Replace the file atomically, so that an interruption leaves the old one whole."""
    text = json.dumps({"format": FORMAT, "kind": kind, **header}, default=_plain)
    copies = {
        SAVED_AS.get(name, name): tensor.detach().cpu().contiguous().clone()
        for name, tensor in tensors.items()
    }
    with replacing(Path(path).expanduser()) as file:
        file.write(save(copies, {"pcada": text}))


def read(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    with parsing(path, f"pcada {kind}", (SafetensorError, json.JSONDecodeError)):
        with safe_open(Path(path).expanduser(), framework="pt") as file:
            text = (file.metadata() or {}).get("pcada", "{}")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        header = json.loads(text)
    check_format(path, header.get("format", FORMAT), FORMAT, "pcada")
    if header.get("kind") != kind:
        raise ValueError(f"{path} is not a pcada {kind}.")
    names = {saved: name for name, saved in SAVED_AS.items()}
    return header, {names.get(name, name): tensor for name, tensor in tensors.items()}


def restore(module: nn.Module, tensors: dict[str, Tensor]) -> None:
    """Load a state, in which the data may have decided the shapes and types of the buffers."""
    for name, buffer in module.named_buffers():
        if name in tensors:
            buffer.data = tensors[name].to(buffer.device)
    module.load_state_dict(tensors)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
