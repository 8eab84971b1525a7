"""The reader of image folders."""
