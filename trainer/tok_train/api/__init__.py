"""One Python function for each command."""
