"""Installing packages for the panel. It needs the standard library and `packaging` alone."""
