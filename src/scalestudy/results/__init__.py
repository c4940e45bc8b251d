"""Runs and their columns, and the ways in: stored cells, imported logs and published tables."""
