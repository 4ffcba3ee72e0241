"""Shallow water and advection on the cubed sphere, in tensor-train form and dense."""
