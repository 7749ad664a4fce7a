"""Made-up scans, cards and data sets for the tests of the core."""
