"""The CUDA back end: a plan becomes launches on one stream, and tensors stay on the device."""
