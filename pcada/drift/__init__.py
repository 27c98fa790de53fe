"""DriftAdapter: learning the drift itself, and undoing it."""
