"""The window's side of running a graph: live training and single passes."""
