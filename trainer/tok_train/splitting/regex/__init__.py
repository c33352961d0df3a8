"""Splitting at a regex, with the matches that Oniguruma, the engine of `tokenizers`, finds."""
