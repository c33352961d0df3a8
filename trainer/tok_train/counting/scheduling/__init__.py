"""Dividing the counting among threads, shards and cluster workers, and resuming it."""
