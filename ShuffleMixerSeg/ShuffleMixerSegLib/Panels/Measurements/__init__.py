"""The table of a segmentation's figures, its lesions and its export, which two tabs show."""
