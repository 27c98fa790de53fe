"""Neural classifiers that follow a drifting stream of images or rows, with no new labels."""

from importlib.util import find_spec

import lazy_loader

if _missing := [name for name in ("torch", "safetensors") if find_spec(name) is None]:
    raise ImportError(
        f"pcada needs {' and '.join(_missing)}. From the folder of cdot's source, run: "
        'pip install ".[deep]"'
    )

# The public names are listed in __init__.pyi, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
