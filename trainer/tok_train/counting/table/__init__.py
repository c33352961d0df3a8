"""The hash tables that count words, and the packing, storing and summing of full ones."""
