"""Runs and their columns, and the ways in: stored cells and published tables."""
