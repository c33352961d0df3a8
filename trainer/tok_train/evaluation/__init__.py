"""Compares tokenizers on corpora: figures, a table, and a page of charts."""
