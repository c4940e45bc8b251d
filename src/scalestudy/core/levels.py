"""Puts the values of a tuned setting in order, so that a winner can be called higher, lower or at an edge."""

# The strengths of augmentation, from the weakest up. What each does is its task's to say.
AUGMENTATIONS = ("none", "light", "medium", "strong", "heavy")


def level(setting: str | float) -> float:
    """A number as it is, and for a strength of augmentation its place among them."""
    return AUGMENTATIONS.index(setting) if isinstance(setting, str) else float(setting)
