"""Iterative minimisation: one driver, and a file for each method."""
