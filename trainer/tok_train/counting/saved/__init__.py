"""Count files: word counts that are saved to train from later."""
