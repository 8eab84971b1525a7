"""Where nodes go on the canvas."""
