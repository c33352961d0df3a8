"""What makes a function a command: its shared options, and the opening of its arguments."""
