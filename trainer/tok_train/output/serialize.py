"""One spelling for every JSON file, so that equal content is equal bytes."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

FORMAT_VERSION = 1


def json_bytes(content: Any, sort_keys: bool = False) -> bytes:
    return (json.dumps(content, indent=2, ensure_ascii=False, sort_keys=sort_keys) + "\n").encode()


def file_hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    """The `files` entry of a manifest."""
    return {name: sha256(files[name]).hexdigest() for name in sorted(files)}
