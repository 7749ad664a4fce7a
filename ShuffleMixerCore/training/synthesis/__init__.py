"""Synthetic scans for the built-in models. All arrays are (R, A, S), and a CT is in HU."""
