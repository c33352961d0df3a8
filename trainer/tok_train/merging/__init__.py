"""Word counts into merges."""
