"""Least squares: the normal equation, and descent in full or mini-batches."""
