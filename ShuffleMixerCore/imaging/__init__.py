"""Voxels with their geometry: reading, writing, resampling and measures."""
