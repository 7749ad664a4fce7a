"""Making the C library reuse the memory of a network's activations."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's malloc.h
_LARGEST_REUSED, _MOST_KEPT = 32 << 20, 256 << 20


def reuse_freed_memory() -> None:
    """By default glibc hands large blocks back at once, and every layer then waits for zeroed pages."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED)
        libc.mallopt(_TRIM_THRESHOLD, _MOST_KEPT)
