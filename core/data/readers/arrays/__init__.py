"""The reader of npy, npz and IDX files."""
