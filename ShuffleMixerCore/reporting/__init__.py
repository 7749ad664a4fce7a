"""Measurements of a segmentation, comparisons of two, and the files that report them."""
