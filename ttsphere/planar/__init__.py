"""Shallow water on the plane, dense and compressed: the cases of Danis et al. (arXiv 2408.03483)."""
