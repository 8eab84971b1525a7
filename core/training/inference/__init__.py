"""Runs a frozen graph on fed arrays, and checks them against those of training."""
