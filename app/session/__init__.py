"""The open document with its undo stack, selection, analysis and training state. No widgets."""
