"""What a record says about how it was made, as plain JSON values."""

import hashlib
import math
import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import joblib
import numpy as np

import cdot
from cdot.datasets.stream import Stream

LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "POT", "pillow", "torch", "timm")


def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "cdot": cdot.__version__}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found


def code_digest(estimator: Any) -> str:
    """A hash of the source of cdot, and of the package or script that defines `estimator`."""
    digest = hashlib.sha256()
    for name in sorted({"cdot", type(estimator).__module__.partition(".")[0]}):
        module = sys.modules.get(name)
        files = [f for top in getattr(module, "__path__", []) for f in Path(top).rglob("*.py")]
        for file in sorted(files) or [Path(getattr(module, "__file__", None) or "")]:
            if file.is_file():
                digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def describe_stream(stream: Stream) -> dict[str, Any]:
    return {
        **plain(stream.protocol),
        "source_shape": list(stream.X.shape),
        "warmup_rows": [len(batch) for batch in stream.warmup],
        "online_rows": [len(domain.X) for domain in stream.domains],
        "test_rows": [len(domain.X_test) for domain in stream.domains],
        "digest": joblib.hash(stream),
    }


def plain(value: Any) -> Any:
    """Spell out a value in strict JSON, in the same way in every process."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "get_params"):
        return {"class": type(value).__name__, **plain(value.get_params(deep=False))}
    return f"{type(value).__name__} {joblib.hash(value)}"
