"""Notices when the texts that Python gives are really the names of files."""

import glob
import os
import re
from collections.abc import Iterable
from itertools import islice

from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import quoted

_TEXTS_LOOKED_AT = 100
# One line that ends in an extension, or one word with a slash in it.
_LIKE_A_NAME = re.compile(r"[^\n\0]{1,1000}\.[\w*]{1,10}|(?=.*/)(?=.*\w)[^\s\0]{1,1000}")
# Web addresses are left out: a list of them may well be the text.
_STORAGE_URL = re.compile(r"(s3|gs|gcs|az|abfs|hf)://")


def refuse_file_names(texts: Iterable[str], source: str) -> None:
    """Raise a RecipeError if the first texts all look like names, and one of them is one."""
    first = list(islice(texts, _TEXTS_LOOKED_AT))
    if all(map(_LIKE_A_NAME.fullmatch, first)) and (name := next(filter(_names_files, first), "")):
        raise RecipeError(
            f"{source} must give the texts themselves, but gives names of files, such as "
            f"{quoted(redacted(name))}. To read files, give a source: {{'path': NAME}}. If the "
            "names are the text, give them as rows, and name their column with `field`."
        )


def _names_files(text: str) -> bool:
    is_local = os.path.lexists(text) or any(glob.iglob(text))  # noqa: PTH207
    return is_local or bool(_STORAGE_URL.match(text))
