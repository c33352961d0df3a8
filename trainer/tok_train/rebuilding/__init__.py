"""Makes a folder again from its manifest, and compares the two."""
