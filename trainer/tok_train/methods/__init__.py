"""The ways to learn merges, one module each, behind the interface in method.py."""
