"""Telling a file's format, its header row and its text fields when no key names them."""
