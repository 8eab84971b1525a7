"""Training controls and plots, runs and sweeps."""
