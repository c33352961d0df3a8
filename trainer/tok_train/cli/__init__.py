"""The command line. It parses and prints; heavy imports wait inside each command."""
