"""What an experiment, and each of its cells, finds out."""

from enum import StrEnum


class Measure(StrEnum):
    """The values are the words of a config, of a cell's JSON and of the tables."""

    THROUGHPUT = "throughput"  # Times a few steps.
    CONVERGENCE = "convergence"  # Trains for epochs, and scores the model.
    NETWORK = "network"  # Times a sync's path alone, without a model.
