"""All that follows from a recipe before any text is read."""
