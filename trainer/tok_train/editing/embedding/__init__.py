"""`tok-train embed`: fits a model's embeddings and configs to another tokenizer."""
