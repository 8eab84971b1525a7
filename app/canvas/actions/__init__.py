"""The canvas's actions: nodes, blocks, the clipboard, arranging and viewing."""
