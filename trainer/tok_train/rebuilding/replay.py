"""`tok-train rebuild`: trains a manifest's recipe again, and replays its edits and exports."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Unpack, get_args

from tok_train.api.command import command
from tok_train.api.corpora import open_corpora
from tok_train.api.options import CorpusLike, PathLike, TrainingOptions
from tok_train.editing.apply import apply_edit
from tok_train.editing.export import exported
from tok_train.editing.prune import pruned
from tok_train.editing.rename import renaming
from tok_train.editing.reserve import reserving
from tok_train.formats.registry import FORMATS
from tok_train.rebuilding.comparison import (
    RebuildResult,
    compare_rebuilt,
    made_by,
    rebuildable_manifest,
)
from tok_train.recipe.loading import LoadedRecipe, checked_recipe
from tok_train.recipe.schema import Allowed
from tok_train.recipe.settings import Settings, apply_settings, plain_values
from tok_train.recipe.source import SOURCE_KINDS
from tok_train.recipe.yaml_reader import YamlDocument
from tok_train.runtime.errors import RecipeError, TokTrainError, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted
from tok_train.storage.output_folder import claim_folder, refuse_to_overwrite
from tok_train.storage.reading import read_folder
from tok_train.tokenizer.chat import BUILT_IN
from tok_train.tokenizer.file_names import MANIFEST
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.manifest import Manifest
from tok_train.training.provenance import RecordedOrigin
from tok_train.training.run import Run
from tok_train.transport import local_path, names_files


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
    path, home, kept = Path(folder), Path(recipe_dir), Path(output) if output else None
    source = read_folder(path.parent if path.name == MANIFEST else path)
    claim = claim_folder(kept, options["force"], 0, reporter, [source.directory]) if kept else None
    with claim or nullcontext() as target:
        manifest = rebuildable_manifest(source)
        loaded, edits = _recorded_work(Path(source.place(MANIFEST)), manifest, home, set)
        _require_runnable(loaded, edits, run_generators, corpus)
        if corpus is None and any(one.path == "-" for one in loaded.recipe.corpus):
            reporter.note("a source was stdin, so its text is read from there again.")
        try:
            run = Run(loaded, reporter, corpus)
        except RecipeError as error:
            raise RecipeError(
                f"{error}\nRelative paths start in --recipe-dir. For an input that has moved, "
                f"give its key and new place with --set. {made_by(manifest)}".rstrip()
            ) from None
        if kept and kept.is_dir():
            refuse_to_overwrite(list(kept.iterdir()), run.input_paths())
        try:
            rebuilt = run.train(options).folder
            for number, edit in enumerate(edits):
                with _edit_errors(number):
                    rebuilt = _edited(rebuilt, edit, home, reporter)
            for name, one in FORMATS.items():
                if one.files[0] in manifest.files and not rebuilt.has(one.files[0]):
                    rebuilt = exported(rebuilt, name, manifest.excuses("", "inexact"), reporter)
        except TokTrainError as error:
            error.args = (f"{error}\n{made_by(manifest)}".rstrip(),)
            raise
        result = replace(compare_rebuilt(source, rebuilt, bool(set)), output=kept)
        if target:
            target.save(rebuilt)
    return result


def _recorded_work(
    path: Path, manifest: Manifest, home: Path, settings: Settings | None
) -> tuple[LoadedRecipe, list[Json]]:
    """The recipe and the edits, after `settings`. Those can reach an edit as `edits.0...`."""
    document = YamlDocument(plain_values(manifest.recipe | {"edits": manifest.edits}))
    if manifest.allow is None:
        _set_defaults_before_0_3(document.value)
    origin = RecordedOrigin(path, home, manifest.path_folders, manifest.sources, document=document)
    apply_settings(settings, origin)
    if not isinstance(edits := document.value.pop("edits"), list):
        raise RecipeError("--set edits: name one key, as in edits.0.prune.sources.0.path=PATH.")
    return checked_recipe(origin), edits


def _set_defaults_before_0_3(recipe: Json) -> None:
    """Spell out the defaults of those releases, which also allowed every fault."""
    recipe["allow"] = list(get_args(Allowed))
    pruned_on = (
        one for edit in recipe["edits"] for one in edit.get("prune", {}).get("sources", ())
    )
    for source in (*recipe.get("corpus", ()), *pruned_on):
        if "limit" in source and source.keys() & {"path", "dataset"}:
            source.setdefault("spread", False)
        if not recipe.get("parity"):
            source.pop("ratio", None)
    for holder in (recipe.get("output", {}), *recipe["edits"]):
        given = holder.get("chat_template")
        form = {"name": given} if given in BUILT_IN else given
        if isinstance(form, dict) and "name" in form:
            defaults = {"bos": False, "assistant_mask": form["name"] != "chatml"}
            holder["chat_template"] = defaults | {k: v for k, v in form.items() if v is not None}


def _require_runnable(
    loaded: LoadedRecipe, edits: list[Json], run_generators: bool, corpus: object
) -> None:
    """Refuse before any work what needs the user's consent, or cannot be found from a manifest."""
    sources = {f"corpus.{n}": one.model_dump() for n, one in enumerate(loaded.recipe.corpus)}
    if corpus is not None:
        sources = {key: keys for key, keys in sources.items() if keys["generator"]}
    elif not sources:
        sources = {"corpus": {}}
    for number, edit in enumerate(edits):
        with _edit_errors(number):
            pruned_on = _prune_sources(edit["prune"]) if "prune" in edit else []
        sources |= {f"edits.{number}.prune.sources.{n}": one for n, one in enumerate(pruned_on)}
    for key, keys in sources.items():
        if keys.get("generator") and not run_generators:
            raise RecipeError(
                f"{key} is the generator {quoted(str(keys['generator']))}, which runs Python code. "
                "Read that file, and add --run-generators if you trust it."
            )
        if "texts" not in keys and not any(map(keys.get, SOURCE_KINDS)):
            again = "corpus=" if key.startswith("corpus") else f'set={{"{key}.texts": ...}}'
            raise RecipeError(
                f"{key} was text that Python gave, so the manifest cannot say where it is. Name "
                f"it with --set {key}.path=PATH, or give `{again}` to `rebuild` in Python."
            )
        if kind := next((kind for kind in SOURCE_KINDS if "***" in str(keys.get(kind))), None):
            raise RecipeError(
                f"{key} has a URL whose secret was hidden. Give it again: --set {key}.{kind}=URL."
            )


@contextmanager
def _edit_errors(number: int) -> Iterator[None]:
    """Say which of the manifest's edits an error comes from."""

    def explain(reason: str) -> TokTrainError:
        return TokTrainError(
            f"this is not an edit that this release can replay ({reason}). "
            "Restore the manifest, or upgrade tok-train."
        )

    try:
        with library_errors(explain):
            yield
    except TokTrainError as error:
        error.args = (f"{MANIFEST}: edits.{number}: {error}",)
        raise


def _prune_sources(record: Json) -> list[Json]:
    """Earlier releases recorded only the name of each source."""
    return list(map(dict, record.get("sources") or ({"path": one} for one in record["corpus"])))


def _edited(folder: TokenizerFolder, edit: Json, home: Path, reporter: Reporter) -> TokenizerFolder:
    if record := edit.get("prune"):
        sources = _prune_sources(record)
        if any("texts" in one for one in sources):  # Python has given them again.
            corpora = open_corpora(sources, reporter, {}, is_mixed=True)
        else:
            options = {"recipe": _recipe_of(sources, home)}
            corpora = open_corpora(None, reporter, options, is_mixed=True)
        corpora.temperature = record.get("temperature", 1)
        keep = record.get("keep") or []
        kept = local_path(keep) if isinstance(keep, str) else list(keep)
        return pruned(folder, corpora, record["size"], kept, reporter)[0]
    if record := edit.get("reserve"):
        # A count of 0 comes from --to-multiple, on a size that was a multiple already.
        amount = {"count": record["count"]} if record["count"] else {"multiple": 1}
        change = reserving(folder, record["pattern"], record["first"], **amount)
        return apply_edit(change, reporter)
    kinds = edit.get("special", {})
    change = renaming(
        folder,
        reporter,
        edit["rename"],
        edit["roles"],
        ordinary=[token for token in kinds if not kinds[token]],
        special=[token for token in kinds if kinds[token]],
        # Always a mapping: a string could name any file on this machine.
        chat_template={**edit["chat_template"]} if "chat_template" in edit else None,
        class_name=edit.get("tokenizer_class"),
    )
    return apply_edit(change, reporter)


def _recipe_of(sources: list[Json], home: Path) -> LoadedRecipe:
    """For `prune`, whose paths started in the working folder, or in that of its --recipe."""
    origin = RecordedOrigin(home=home, document=YamlDocument({"vocab_size": 1, "corpus": sources}))
    loaded = checked_recipe(origin)
    for number, source in enumerate(loaded.recipe.corpus):
        place = [*source.paths, source.dataset or str(source.generator).rpartition(":")[0]][0]
        if names_files(place):
            origin.folders[f"corpus.{number}.{source.kind}"] = None
    return loaded
