"""Organ and tumor segmentation with the 3D Shuffle-Mixer. Research software, not a medical device.

The public interface is the command line and the model folder. The subpackages are internal.
"""

__version__ = "0.1.0"
