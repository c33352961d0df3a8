"""Builds the kernels and the usual character tables with the package, so a first run is fast."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


class PrebuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = Path(self.root, "trainer").resolve()
        sys.path.insert(0, str(source))
        from tok_train.runtime.cache import PREBUILT, write_entry
        from tok_train.runtime.kernels.building import every_kernel, fill_cache, from_cache

        os.environ["TOK_TRAIN_CACHE"] = str(PREBUILT)
        kernels = every_kernel()
        fill_cache(kernels)
        _fill_tables()
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        # A wheel has its kernels by name, since their keys differ between versions of Python.
        folder = Path(self._scratch.name)
        for name in kernels:
            write_entry("kernels", name, from_cache(name, kernels), folder)
        if (PREBUILT / "tables").exists():  # The checkout may be read-only.
            shutil.copytree(PREBUILT / "tables", folder / "tables")
        build_data["force_include"][str(folder)] = PREBUILT.relative_to(source).as_posix()
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{next(platform_tags())}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _fill_tables() -> None:
    """They hold for this version of `tokenizers`. With another, the first run makes its own."""
    from tok_train.splitting.steps import normalizer_stages, pre_tokenizer_stages
    from tok_train.tokenizer.presets import PRESETS

    for name in ("NFC", "NFKC", "Lowercase"):
        normalizer_stages({"type": name})
    for steps in PRESETS.values():
        for step in steps:
            pre_tokenizer_stages(step)
