"""What is done to a finished tokenizer: verify, reserve, rename, export, show, derive."""
