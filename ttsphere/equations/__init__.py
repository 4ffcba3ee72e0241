"""Reconstructions, fluxes and sources, as pointwise functions that both solvers share."""
