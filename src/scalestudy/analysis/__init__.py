"""Runs in, typed findings out. Nothing here reads a file."""
