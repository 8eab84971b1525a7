"""The Write panel: text from a language model."""
