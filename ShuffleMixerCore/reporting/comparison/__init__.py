"""Two dates of one patient: the change in each structure and lesion, and its report."""
