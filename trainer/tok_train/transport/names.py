"""What a name says about a file: its format, and whether it is a pattern, a URL or no text."""

import re
from functools import lru_cache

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

_PACKED = {"gz", "gzip", "zst", "zstd", "bz2", "xz"}
_ARCHIVES = {"tar", "tgz", "tbz2", "txz", "zip"}
_EXTENSIONS = re.compile(rf"(?<=.)(\.\w+)?(\.({'|'.join(_PACKED)}|zip))?$", re.IGNORECASE)
_DOCUMENTATION = re.compile(
    r"(readme|licen[cs]e|copying|notice|citation|changelog)([-_.][\w-]+)??(\.(md|txt|rst|cff))?"
    r"|(sha\d+|md5|check)sums(\.txt)?|.+\.(sha\d+|md5)|dataset_infos?\.json",
    re.IGNORECASE,
)
_NAMED_FORMATS = {
    **dict.fromkeys(("txt", "text"), "text"),
    **dict.fromkeys(("jsonl", "ndjson", "jsonlines"), "jsonl"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("arrow", "arrows", "feather"), "arrow"),
    **{format_name: format_name for format_name in ("json", "csv", "tsv")},
}


@lru_cache(maxsize=1)  # Telling one file's format asks several times.
def extension(name: str) -> str:
    """The extension under any compression's. A shard's number, as in `part.001`, is none."""
    for found in reversed(name.rpartition("/")[2].lower().split(".")[1:]):
        if found not in _PACKED and found.isalnum() and not found.isdigit():
            return found
    return ""


def stem(name: str) -> str:
    """A file's own name, without its last extension and that of its compression.

    >>> stem("data/pt.br.jsonl.zstd")
    'pt.br'
    """
    return _EXTENSIONS.sub("", name.rpartition("/")[2], count=1)


def named_format(name: str) -> str | None:
    return _NAMED_FORMATS.get(extension(name))


def is_documentation(name: str) -> bool:
    """Whether this is a README or the like, which describes the records beside it."""
    match = _DOCUMENTATION.fullmatch(name.rpartition("/")[2])
    return bool(match) and (named_format(name) in (None, "text") or "dataset_info" in name)


def is_named_packed(name: str) -> bool:
    last = name.rpartition(".")[2].lower()
    return last in _PACKED or last in _ARCHIVES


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
