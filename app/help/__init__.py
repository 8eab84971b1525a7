"""Help: the guide and the reference, offline."""
