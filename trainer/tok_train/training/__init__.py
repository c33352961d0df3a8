"""One run from end to end: prepare, count, learn and write."""
