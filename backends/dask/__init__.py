"""Dask: lazy arrays, and clusters."""
