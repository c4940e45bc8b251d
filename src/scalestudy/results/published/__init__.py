"""Reads someone else's tables of speeds or accuracies, and makes runs of their rows."""
