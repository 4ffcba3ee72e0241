"""Tiles on a device mesh, and the exchange of their edge strips."""
