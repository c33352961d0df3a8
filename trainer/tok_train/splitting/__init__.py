"""Cuts batches of text into words, exactly as `tokenizers` would.

The gains that comments here give were measured on one core, on 20 MB of English prose.
"""
