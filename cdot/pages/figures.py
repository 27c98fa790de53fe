"""A matplotlib figure inside a page."""

import base64
import io
import warnings

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.figure import Figure

PICTURE = Markup('<picture>{}<img alt="{}" src="{}"></picture>')
FOR_PHONES = Markup('<source media="screen and (max-width: 40rem)" srcset="{}">')


def embed(figure: Figure, description: str, narrow: Figure | None = None) -> Markup:
    """An image that holds the figure. `description` is what a screen reader says of it.

    A figure 9 inches wide suits the page. A phone shows `narrow` instead, which is best 4.5 wide.
    """
    alternative = FOR_PHONES.format(_data_url(narrow)) if narrow else ""
    return PICTURE.format(alternative, description, _data_url(figure))


def _data_url(figure: Figure) -> str:
    """SVG whose text the browser sets, so that labels in any script show."""
    svg = io.BytesIO()
    settings = mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cdot"})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
