"""Commands that write a changed copy of a finished tokenizer."""
