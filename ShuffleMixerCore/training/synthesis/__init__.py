"""Synthetic CT for the built-in model `abdomen`. All arrays are (R, A, S), in HU or label values."""
