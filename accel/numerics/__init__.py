"""The numerical methods that several models share."""
