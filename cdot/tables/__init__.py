"""From a user's table to labels: what `cdot adapt` does. `job.run` is the whole of it."""
