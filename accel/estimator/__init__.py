"""The estimator template: what every model and transformer gets without writing it."""
