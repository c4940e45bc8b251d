"""The one training loop, and the interfaces that an engine fills."""
