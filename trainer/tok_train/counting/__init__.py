"""Words into word counts, within a memory budget."""
