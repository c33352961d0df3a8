"""From a source's keys to the units that read it: files, datasets and Python's iterables."""
