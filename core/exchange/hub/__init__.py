"""Pretrained models from the Hugging Face Hub, or from a folder with the same files."""
