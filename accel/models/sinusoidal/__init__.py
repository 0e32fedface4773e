"""A trend plus sinusoids of unknown period."""
