"""Reads the small text files that users write, such as templates and lists of tokens."""

from pathlib import Path

from tok_train.runtime.errors import RecipeError, file_errors

_MOST_BYTES = 50_000_000


def read_text(path: Path, advice: str = "Check the path.") -> str:
    """UTF-8, without a byte order mark, and with any line end as a newline."""
    with file_errors(path, "read", advice, RecipeError):
        if path.stat().st_size > _MOST_BYTES:
            raise RecipeError(f"{path} is larger than the limit of {_MOST_BYTES:,} bytes.")
        text = utf8_text(path.read_bytes(), path)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def utf8_text(content: bytes, place: object) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise RecipeError(f"{place}:{line}: this is not UTF-8. Save it as UTF-8.") from None


def read_lines(path: Path) -> list[str]:
    """Every line, also the empty ones. Files that were joined have a BOM on later lines too."""
    return [line.removeprefix("\ufeff") for line in read_text(path).split("\n")]
