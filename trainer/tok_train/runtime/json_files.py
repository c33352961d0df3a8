"""Reading and writing JSON files. Equal content is always written as equal bytes."""

import json
from pathlib import Path
from typing import Any

from tok_train.runtime.errors import damaged, file_errors


def json_bytes(content: Any, sort_keys: bool = False) -> bytes:
    text = json.dumps(content, indent=2, ensure_ascii=False, sort_keys=sort_keys) + "\n"
    # UTF-8 cannot hold a lone surrogate, and its backslash form is the JSON escape that it came in.
    return text.encode(errors="backslashreplace")


Json = dict[str, Any]


def parse_json(content: bytes, place: object, **options: Any) -> Any:
    """`place` names the file in errors. `options` are those of `json.loads`."""
    try:
        return json.loads(content, **options)
    except (ValueError, RecursionError) as error:
        raise damaged(place, f"damaged JSON: {error}") from None


def json_object(content: bytes, place: object, **options: Any) -> Json:
    if not isinstance(value := parse_json(content, place, **options), dict):
        raise damaged(place, "does not hold a JSON object")
    return value


def read_json(path: Path) -> Json:
    with file_errors(path):
        return json_object(path.read_bytes(), path)
