"""What tests need to know of the system that they run on."""

import os

import pytest

needs_posix = pytest.mark.skipif(
    os.name != "posix", reason="needs POSIX: its signals, pipes, links, file names or open files"
)
# The exit status after `os.kill(os.getpid(), 9)`.
KILLED = -9 if os.name == "posix" else 9
