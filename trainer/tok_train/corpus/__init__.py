"""Sources of text, read as batches of UTF-8 bytes."""
