"""What is left to run, what tuning has chosen, and what it can cost."""
