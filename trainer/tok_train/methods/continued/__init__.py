"""`base`: continue the merges of an existing tokenizer (arXiv 2512.03989)."""
