"""From volumes to a label map."""
