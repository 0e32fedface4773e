"""What every estimator builds on: its contract, its inputs, and its saved state."""
