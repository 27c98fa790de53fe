from .transport import Solution as Solution
from .transport import solve as solve

__version__: str
