"""Filling a template."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import __version__
from ..fleet.devices import shortened

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["shortened"] = shortened


def render(template: str, /, **context: Any) -> str:
    """The page that ``templates/<template>`` makes of `context`, whose text is never markup.

    It can always be encoded as UTF-8, even with a file's name that is not.
    """
    page = _TEMPLATES.get_template(template).render(context, version=__version__)
    return page.encode(errors="backslashreplace").decode()
