"""The refusals and warnings about a scan and its result."""
