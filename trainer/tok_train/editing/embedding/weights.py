"""A model's safetensors files: what they hold, and how to write them with new rows."""

import json
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it adds bfloat16 to numpy)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from tok_train.editing.embedding.matching import Matching
from tok_train.runtime.errors import TokTrainError, damaged, library_errors
from tok_train.runtime.json_files import Json, read_json
from tok_train.runtime.text import quoted, some_of

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
# The types whose rows can be averaged, with the bytes of one number.
FLOAT_SIZES = {"BF16": 2, "F16": 2, "F32": 4, "F64": 8}

Array = NDArray[Any]


@dataclass(frozen=True)
class Tensor:
    name: str
    # The name of the weights file that holds it.
    file: str
    shape: tuple[int, ...]
    # As safetensors names it, such as "BF16".
    dtype: str


class Weights:
    """The weights files in the folder `path`. The constructor reads only their headers."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        # transformers, too, prefers the single file.
        self.index: Json | None = None
        if (path / WEIGHTS).is_file():
            self.files = [WEIGHTS]
        elif (path / INDEX).is_file():
            self.index = read_json(path / INDEX)
            self.files = self._listed_files(self.index.get("weight_map"))
        else:
            raise TokTrainError(
                f"{name} has no {WEIGHTS} and no {INDEX}. Load the model in transformers, merge "
                "any adapter into it, and write it with save_pretrained."
            )
        self.tensors = [
            tensor for file_name in self.files for tensor in self._tensors_in(file_name)
        ]
        listed = self.index["weight_map"].items() if self.index else set()
        if missing := listed - {(tensor.name, tensor.file) for tensor in self.tensors}:
            absent = some_of(sorted(dict(missing)))
            raise damaged(path / INDEX, f"lists {absent}, which no weights file has")

    def _listed_files(self, weight_map: object) -> list[str]:
        if not isinstance(weight_map, dict) or not weight_map:
            raise damaged(self.path / INDEX, "has no weight_map")
        file_names = sorted(set(map(str, weight_map.values())))
        for file_name in file_names:
            if Path(file_name).name != file_name or not (self.path / file_name).is_file():
                fault = f"lists {quoted(file_name)}, which is not a file beside it"
                raise damaged(self.path / INDEX, fault)
        return file_names

    @contextmanager
    def _open(self, file_name: str) -> Iterator[Any]:
        file = self.path / file_name
        errors = library_errors(lambda reason: damaged(file, f"cannot be read: {reason}"))
        # A memory map would count as a second copy of the file.
        with errors, safe_open(file, "numpy", backend="pread") as opened:
            yield opened

    def _tensors_in(self, file_name: str) -> list[Tensor]:
        with self._open(file_name) as opened:
            slices = {name: opened.get_slice(name) for name in opened.offset_keys()}
            return [
                Tensor(name, file_name, tuple(part.get_shape()), part.get_dtype())
                for name, part in slices.items()
            ]

    def write_file(
        self,
        file_name: str,
        folder: Path,
        changed: Collection[Tensor],
        change: Callable[[Array], Array],
    ) -> None:
        """Write one weights file to `folder`, with `change` applied to the tensors `changed`."""
        target = folder / file_name
        names = [tensor.name for tensor in changed if tensor.file == file_name]
        if not names:
            shutil.copyfile(self.path / file_name, target)
            return
        with self._open(file_name) as opened:
            arrays = {name: opened.get_tensor(name) for name in opened.offset_keys()}
            metadata = opened.metadata()
        for name in names:
            arrays[name] = change(arrays[name])
        # safetensors makes its files private, so give this one the mode of any new file.
        target.touch()
        mode = target.stat().st_mode
        with library_errors(OSError):
            save_file(arrays, target, metadata)
        target.chmod(mode)
        _sort_metadata(target)


def _sort_metadata(file: Path) -> None:
    """safetensors writes these keys in another order on each run."""
    with file.open("r+b") as opened:
        length = int.from_bytes(opened.read(8), "little")
        header = json.loads(opened.read(length))
        if "__metadata__" in header:
            header["__metadata__"] = dict(sorted(header["__metadata__"].items()))
            text = json.dumps(header, separators=(",", ":"), ensure_ascii=False)
            opened.seek(8)
            opened.write(text.encode().ljust(length))


def resized(old: Array, matching: Matching, old_ids: int, new_rows: int) -> Array:
    """The new rows of an embedding, a head or a bias. Means are summed in float64.

    Only the first `old_ids` rows of `old` belong to tokens; any others are padding.

    >>> matching = Matching(kept={0: 1}, parts={1: [0, 1]}, new_ids={1: 0})
    >>> resized(np.array([1.0, 2.0, 6.0, 99.0]), matching, old_ids=3, new_rows=3)
    array([2. , 1.5, 3. ])
    """
    new = np.empty((new_rows, *old.shape[1:]), old.dtype)
    new[:] = old[:old_ids].mean(axis=0, dtype=np.float64)
    for id_, old_id in matching.kept.items():
        new[id_] = old[old_id]
    for id_, parts in matching.parts.items():
        new[id_] = old[parts].mean(axis=0, dtype=np.float64)
    return new
