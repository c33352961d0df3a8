"""`tok-train sweep`: trains variants of a recipe, and chooses among them."""
