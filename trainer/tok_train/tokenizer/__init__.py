"""What a tokenizer is: its pipeline, vocabulary, byte alphabet and chat template."""
