"""Reading and writing JSON files. Equal content is always written as equal bytes."""

import json
from pathlib import Path
from typing import Any

from tok_train.runtime.errors import TokTrainError


def json_bytes(content: Any, sort_keys: bool = False) -> bytes:
    text = json.dumps(content, indent=2, ensure_ascii=False, sort_keys=sort_keys) + "\n"
    # UTF-8 cannot hold a lone surrogate, and its backslash form is the JSON escape that it came in.
    return text.encode(errors="backslashreplace")


Json = dict[str, Any]


def parse_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise TokTrainError(f"{path}: cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise TokTrainError(f"{path}: damaged JSON: {error}. Restore it from its source.") from None


def read_json(path: Path) -> Json:
    content = parse_json(path)
    if not isinstance(content, dict):
        raise TokTrainError(f"{path}: does not hold a JSON object. Restore it from its source.")
    return content
