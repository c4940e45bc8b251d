"""`engine: command`: runs a program of the user's, and writes the trace that an engine would."""
