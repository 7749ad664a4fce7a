"""From a head CT and its hematoma to a preview of the expansion."""
