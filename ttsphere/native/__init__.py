"""Compiles pointwise JAX functions into vectorised, threaded CPU loops that XLA calls."""
