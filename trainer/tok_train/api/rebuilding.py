"""The command that makes a folder again from its manifest."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from tok_train.api.command import command
from tok_train.api.options import CorpusLike, PathLike, TrainingOptions
from tok_train.rebuilding.comparison import RebuildResult, compare_rebuilt
from tok_train.rebuilding.replay import replayed
from tok_train.recipe.settings import Settings
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import RunOptions
from tok_train.storage.output_folder import claim_folder
from tok_train.storage.reading import read_folder
from tok_train.tokenizer.file_names import MANIFEST


@command
def rebuild(
    reporter: Reporter,
    folder: PathLike,
    output: PathLike | None = None,
    *,
    recipe_dir: PathLike = ".",
    set: Settings | None = None,
    corpus: CorpusLike | None = None,
    run_generators: bool = False,
    **options: Unpack[TrainingOptions],
) -> RebuildResult:
    """Train again from a folder's manifest, replay its edits and exports, and compare the files.

    Args:
        folder: A folder that tok-train trained, and perhaps edited. It is never changed.
        output: Where to keep the rebuilt folder. By default it is not kept.
        recipe_dir: The folder that the recipe's file was in, where its relative paths start.
        set: Changes to the manifest's recipe, as for `train`; for example, a path that moved.
        corpus: The texts, if Python gave them to `train`.
        run_generators: Allow the recipe's generators, which are Python code, to run.
    """
    path, run = Path(folder), RunOptions.of(options)
    source = read_folder(path.parent if path.name == MANIFEST else path)
    kept = Path(output) if output else None
    claim = claim_folder(kept, run.force, 0, reporter, [source.directory]) if kept else None
    with claim or nullcontext() as target:
        home = Path(recipe_dir)
        rebuilt = replayed(source, home, set, corpus, run_generators, kept, run, reporter)
        result = replace(compare_rebuilt(source, rebuilt, bool(set)), output=kept)
        if target:
            target.save(rebuilt)
    return result
