"""Experiments on a copy of the model: the check-up, the profile and the gradient check."""
