"""One nonlinear model, fitted to many curves in one call."""
