"""Reads findings back from the tables of a report, for all that starts from one: comparing, predicting and plotting.

This is the one place that reads a table's words.
"""

from scalestudy.analysis.from_tables.layout_runs import layouts_from
from scalestudy.analysis.from_tables.points import convergence_from, losses_from, network_from, scaling_from

__all__ = ["convergence_from", "layouts_from", "losses_from", "network_from", "scaling_from"]
