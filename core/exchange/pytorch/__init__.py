"""A graph as the source of a PyTorch module. PyTorch itself is never imported."""

from gradloom.core.exchange.pytorch.listing import Listing, Subject, list_source
from gradloom.core.exchange.pytorch.writing import write_pytorch, write_safetensors

__all__ = ["Listing", "Subject", "list_source", "write_pytorch", "write_safetensors"]
