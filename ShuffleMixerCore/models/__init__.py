"""Model folders: the card, the weights and the built-in catalog."""
