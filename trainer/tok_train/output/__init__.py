"""The files of a tokenizer, and the folder that holds them."""
