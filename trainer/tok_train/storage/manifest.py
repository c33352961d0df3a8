"""manifest.json."""

from collections.abc import Mapping
from hashlib import sha256

FORMAT_VERSION = 1


def file_hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    """The `files` entry of a manifest."""
    return {name: sha256(files[name]).hexdigest() for name in sorted(files)}


MANIFEST = "manifest.json"
