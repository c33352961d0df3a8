"""Batches of text into words, exactly as `tokenizers` would cut them."""
