"""Shows and saves the samples of a generator: as pictures, as points, or as a table."""
