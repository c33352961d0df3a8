"""What all methods share: the interface, and the way from word counts to merges."""
