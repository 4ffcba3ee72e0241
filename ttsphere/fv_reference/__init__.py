"""The dense finite-volume solver."""
