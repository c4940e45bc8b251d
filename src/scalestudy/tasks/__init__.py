"""What is learnt. A task owns its data, its loss, its scoring and its metrics."""
