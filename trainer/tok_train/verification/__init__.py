"""The checks of `verify`, which edits also run on what they write."""
