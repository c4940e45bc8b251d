"""How many devices each model is worth: by the full run's budget, by the time to a target, or by speed alone."""
