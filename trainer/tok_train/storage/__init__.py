"""A tokenizer's folder: finding it, reading it, and writing it atomically."""
