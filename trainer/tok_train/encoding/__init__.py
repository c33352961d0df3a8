"""Words into tokens, with merges that exist already."""
