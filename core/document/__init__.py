"""What a file holds: model, weights, settings, data configuration, runs and search space."""
