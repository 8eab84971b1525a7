"""What every other package needs: errors, dtypes, limits, optimizers and schedules."""
