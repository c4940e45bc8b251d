"""A model of step times, fitted to each workload, and what it predicts."""
