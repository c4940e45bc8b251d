"""The parts of a recipe that are no setting, and are the same on every engine."""

LARS_TRUST = 0.001
ADAM_BETA2 = 0.999
ADAM_EPSILON = 1e-8
