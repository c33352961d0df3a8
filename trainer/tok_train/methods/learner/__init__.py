"""What all methods share: the way from word counts to merges."""
