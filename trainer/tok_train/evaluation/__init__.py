"""The commands that measure tokenizers: `eval`, `audit`, `diff` and `show`."""
