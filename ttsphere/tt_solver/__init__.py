"""The compressed solver."""
