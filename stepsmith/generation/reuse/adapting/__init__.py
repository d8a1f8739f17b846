"""Making a known step's code fit a new step, with no model and the same result every time."""
