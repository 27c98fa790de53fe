"""DriftAdapter for a network that the user has trained."""
