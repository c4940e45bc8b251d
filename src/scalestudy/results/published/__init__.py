"""Reads someone else's tables of speeds or accuracies into the tables that a study has."""
