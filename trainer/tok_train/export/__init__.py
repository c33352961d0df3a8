"""Other formats of a tokenizer, and chat templates."""
