"""Devices, progress, errors and safe writing."""
