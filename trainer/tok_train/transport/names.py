"""What a name says about a file: whether it is a pattern, a web address, or no text at all."""

import re

from tok_train.runtime.errors import RecipeError

WILDCARD = re.compile(r"[*?\[]")
HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
DELTA_LOG = "_delta_log"

# Spark, Dask and Hive skip every name that starts with `_`, but that would lose `__init__.py`.
_MARKER_FILES = (
    r"_SUCCESS|_(common_)?metadata|_started_\d+|_committed_(vacuum)?\d+"
    r"|_orc_acid_version|_metadata_acid"
)
_MARKER_FOLDERS = (
    r"_temporary|_spark_metadata|_symlink_format_manifest|_impala_insert_staging"
    r"|_(task_)?tmp\.-ext-\d+"
)
# Both start with a literal `/`, which makes searching many names quick.
_MARKER = re.compile(rf"/(?:(?:{_MARKER_FILES})$|(?:{_MARKER_FOLDERS})/)")
_HIDDEN = re.compile(r"/(?:\.+[^./]|__MACOSX(?:/|$))")


def is_marker(name: str) -> bool:
    """Whether this is bookkeeping of Spark, Dask or Hive. A folder's name ends with `/`.

    >>> [is_marker(name) for name in ("out/_SUCCESS", "_temporary/0/a.txt", "pkg/_utils.py")]
    [True, True, False]
    """
    return name.endswith("_$folder$") or bool(_MARKER.search(f"/{name}"))


def is_hidden(name: str) -> bool:
    """Whether to leave out this path, which is relative to the folder or archive being read."""
    return bool(_HIDDEN.search(f"/{name}")) or is_marker(name)


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def split_pattern(pattern: str) -> tuple[str, str]:
    """The folder that every match lies in, and the rest of the pattern.

    >>> split_pattern("data/web/part-*/a.txt")
    ('data/web/', 'part-*/a.txt')
    """
    cut = WILDCARD.split(pattern)[0].rfind("/") + 1
    return pattern[:cut], pattern[cut:]


def delta_table_error(log: str) -> RecipeError:
    table = log.rstrip("/").removesuffix(DELTA_LOG)
    return RecipeError(
        f"{table or './'} is a Delta Lake table, so its files may hold deleted and outdated rows. "
        f"Export it to plain Parquet or, to read every file anyway, name {table}**/*.parquet."
    )
