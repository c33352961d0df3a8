"""The recipe: its schema, its YAML form and the pipeline it describes."""
