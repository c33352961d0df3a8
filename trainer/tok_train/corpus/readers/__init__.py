"""One module for each value of a source's `format`, named after it (`-` becomes `_`).

Its `read(content)` yields chunks. By then compression and archives are undone, and text is in
UTF-8. It raises `Damage` if the rest of the file cannot be read.
"""

from collections.abc import Iterator
from importlib import import_module

from tok_train.corpus.batch import Chunk
from tok_train.corpus.parsing.content import Content


def read(content: Content) -> Iterator[Chunk]:
    """The module is imported only now, so that a run loads pyarrow or a kernel only if needed."""
    name = content.kind.format
    module = {"tsv": "csv", "json": "jsonl"}.get(name, name.replace("-", "_"))  # Two are shared.
    yield from import_module(f"{__name__}.{module}").read(content)
