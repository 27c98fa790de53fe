"""Many devices, each with its own model. `tracks` has what `Fleet` and `cdot adapt --by` share."""

from .estimator import Fleet, FleetWarning

__all__ = ["Fleet", "FleetWarning"]
