"""The tab Compare: two dates of one patient."""
