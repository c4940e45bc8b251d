"""Defaults that a study shares with the commands that run without one."""

PARITY_MARGIN = 0.005
LEAST_EFFICIENCY = 0.7
OWN_DEVICE = "measured"  # In a list of prices, the device that the figures are from.
