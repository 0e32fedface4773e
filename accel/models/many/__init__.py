"""Many small least-squares problems in one call."""
