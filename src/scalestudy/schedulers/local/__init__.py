"""Runs cells on the machine of the driver."""
