"""Embedders, and the choice between them."""
