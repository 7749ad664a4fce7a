"""From labeled cases to a model folder."""
