"""`tok-train audit`: what is in a vocabulary that should not be, and what is missing."""
