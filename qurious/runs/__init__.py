"""A run: its settings, its directory, its checkpoints, and the model that they describe."""
