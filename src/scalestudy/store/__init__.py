"""Attempts on disk, their traces, and reading them back as tables."""
