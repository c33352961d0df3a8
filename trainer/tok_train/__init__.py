"""Train BPE tokenizers from a recipe."""
