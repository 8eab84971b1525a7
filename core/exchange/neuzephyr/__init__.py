"""The JSON that the NeuZephyr library saves and loads."""
