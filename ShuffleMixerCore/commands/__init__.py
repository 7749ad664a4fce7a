"""The command line and the worker: parse, call, report."""
