"""The `scalestudy` command, and the jobs that the rules call."""
