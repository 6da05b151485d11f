"""Measured, generated and earlier points into a consumer's layout."""
