"""The names of reserved slots."""

import re

_NUMBER = re.compile(r"\{i(?::(0\dd?))?\}")


def is_numbered(pattern: str) -> bool:
    return bool(_NUMBER.search(pattern))


def slot_name(pattern: str, number: int) -> str:
    """Other braces in `pattern` stay as they are, which `str.format` would not allow.

    >>> slot_name("<|extra_{i}|>", 7), slot_name("{tag_{i:03d}}", 7)
    ('<|extra_7|>', '{tag_007}')
    """
    return _NUMBER.sub(lambda match: format(number, match[1] or ""), pattern)
