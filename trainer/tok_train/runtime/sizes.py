"""Sizes in bytes, as people write and read them."""

import re
from decimal import Decimal
from typing import Any

_SIZE = re.compile(r"(\d[\d_]*(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def parse_size(size: Any) -> Any:
    """`2GB` is 2 * 1000**3 bytes and `2GiB` is 2 * 1024**3."""
    if not isinstance(size, str):
        return size
    match = _SIZE.fullmatch(size.strip())
    if not match:
        raise ValueError(f"{size!r} is not a size; write it like 500MB, 2GB or 1.5GiB")
    power = " kmgt".index((match[2] or " ").lower())
    return int(Decimal(match[1].replace("_", "")) * (1024 if match[3] else 1000) ** power)


def byte_size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.0f} {unit}" if unit == "B" or count >= 100 else f"{count:.1f} {unit}"


MEGABYTE = 1_000_000
