"""Ridge regression with a Gaussian kernel on a set of centres."""
