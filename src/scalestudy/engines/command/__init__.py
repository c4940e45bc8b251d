"""`engine: command`: runs a program of the user's, and reads its output into the figures that an engine would give."""
