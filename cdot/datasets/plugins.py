"""Finding the data sets and methods that other packages add."""

import difflib
import pkgutil
from collections.abc import Iterable
from importlib.metadata import entry_points
from typing import Any


def plugin_names(group: str, built_in: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*built_in, *sorted(entry_points(group=group).names)]))


def find_plugin(name: str, group: str, kind: str, known: list[str]) -> Any:
    """Load the entry point `name` of `group`, or the object that `module:attribute` names."""
    for entry in entry_points(group=group, name=name):
        return entry.load()
    if ":" in name:
        try:
            return pkgutil.resolve_name(name)
        except AttributeError as error:
            raise ValueError(f"Cannot load the {kind} {name!r}: {error}.") from error
    guess = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean {guess[0]!r}?" if guess else ""
    raise ValueError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")
