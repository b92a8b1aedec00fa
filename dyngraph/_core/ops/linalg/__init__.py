"""Factorizations and solvers, which `dyngraph.linalg` builds on."""
