"""The canvas: the graph as drawn, and the gestures that edit it."""
