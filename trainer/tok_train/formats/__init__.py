"""Other programs' tokenizer files, one module for each format."""
