"""HTML reports: each is one page, with no scripts and nothing to fetch."""

from .figures import embed
from .rendering import render

__all__ = ["embed", "render"]
