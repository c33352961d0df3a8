"""One Python function for each command. The command line calls nothing else."""
