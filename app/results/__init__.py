"""The Results panel: how well the model does, and where it goes wrong."""
