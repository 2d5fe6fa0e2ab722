"""Ahead-of-time export: a model as a folder of kernels, weights and launches."""
