"""Marking settings for a sweep, running it, and plotting its trials."""
