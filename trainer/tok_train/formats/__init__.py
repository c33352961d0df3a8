"""Other programs' tokenizer files. Each name below has a module NAME_format.py with a `FORMAT`.

The names stand here so that `--help` can list them without importing any tokenizer library.
"""

# If a folder holds several formats, the first one is read, starting with the read-only ones.
READ_ONLY = ("tekken",)
BOTH_WAYS = ("tiktoken", "sentencepiece", "gguf", "vocab-merges")
WRITABLE = (*BOTH_WAYS, "token-bytes")
