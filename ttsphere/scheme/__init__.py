"""The finite-volume scheme that both solvers share, and the interface they present."""
