"""One module for each value of a source's `format`, named after it (`-` becomes `_`).

A reader is that module's `read(content)`, which yields chunks. By then compression and archives
are undone, and text is in UTF-8. It raises `Damage` if the rest of the file cannot be read.
"""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module

from tok_train.corpus.batch import Chunk
from tok_train.corpus.containers.content import Content

Reader = Callable[[Content], Iterator[Chunk]]


@cache
def reader(format_name: str) -> Reader:
    """Imported on first use, so that a run loads pyarrow or a kernel only if it needs it."""
    read: Reader = import_module(f"{__name__}.{format_name.replace('-', '_')}").read
    return read
