"""The checks of `verify`, and the gate that holds all that is written to them."""
