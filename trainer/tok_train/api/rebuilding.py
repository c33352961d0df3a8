"""`rebuild`: makes a folder again from its manifest, with the other commands, and compares."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tok_train.api.adapting import prune
from tok_train.api.arguments import CorpusLike, PathLike, as_path, file_errors
from tok_train.api.editing import export, rename, reserve
from tok_train.formats.registry import FORMATS
from tok_train.recipe.loading import LoadedRecipe, checked_recipe, plain_values
from tok_train.recipe.settings import apply_setting
from tok_train.recipe.source import SOURCE_KINDS
from tok_train.recipe.yaml_reader import YamlDocument
from tok_train.runtime.errors import RecipeError, TokTrainError, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import RunOptions
from tok_train.runtime.text import quoted
from tok_train.storage.file_names import MANIFEST, TOKENIZER
from tok_train.storage.manifest import Manifest, read_manifest
from tok_train.storage.output_folder import claim_folder
from tok_train.training.provenance import RecordedOrigin
from tok_train.training.run import Run
from tok_train.transport import names_files
from tok_train.verification.rebuilt import RebuildResult, compare_rebuilt


@file_errors()
def rebuild(
    folder: PathLike,
    output: PathLike | None = None,
    *,
    recipe_dir: PathLike = ".",
    set: Sequence[str] = (),
    corpus: CorpusLike | None = None,
    run_generators: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    force: bool = False,
    quiet: bool = False,
) -> RebuildResult:
    """Train again from a folder's manifest, replay its edits and exports, and compare the files.

    Args:
        folder: A folder that tok-train trained, and perhaps edited. It is never changed.
        output: Where to keep the rebuilt folder. By default it is not kept.
        recipe_dir: The folder that the recipe's file was in, where its relative paths start.
        set: Changes to the manifest's recipe, each as KEY=VALUE; for example, a path that moved.
        corpus: The texts, if Python gave them to `train`.
        run_generators: Allow the recipe's generators, which are Python code, to run.
        threads, memory, force, quiet: As for `train`.

    Returns:
        `.ok`; the files that are the `.same`; the `.differences`, with the inputs and library
        versions behind them; and what was left `.unchecked`.
    """
    source, reporter = as_path("folder", folder).expanduser(), Reporter(quiet)
    source = source.parent if source.name == MANIFEST else source
    if isinstance(set, str) or not all(isinstance(setting, str) for setting in set):
        raise RecipeError("`set` is a list of strings, such as ['corpus.0.path=data/'].")
    manifest = _manifest_of(source)
    home = as_path("recipe_dir", recipe_dir).expanduser()
    loaded, edits = _recorded_work(source / MANIFEST, manifest, home, set)
    _require_runnable(loaded, edits, run_generators, corpus)
    if corpus is None and any(one.path == "-" for one in loaded.recipe.corpus):
        reporter.note("a source was stdin, so its text is read from there again.")
    target = None if output is None else as_path("output", output)
    with ExitStack() as stack:
        claimed = target and stack.enter_context(claim_folder(target, force, 0, reporter, [source]))
        place = claimed.workspace if claimed else None
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=place)))
        step = scratch / "trained"
        try:
            run = Run(loaded, reporter, corpus)
        except RecipeError as error:
            raise RecipeError(
                f"{error}\nRelative paths start in --recipe-dir. For an input that has moved, "
                "give its key and new place with --set."
            ) from None
        step.mkdir()
        for name, content in run.train(RunOptions(threads=threads, memory=memory))._files.items():
            (step / name).write_bytes(content)
        for number, edit in enumerate(edits):
            before, step = step, scratch / f"edit-{number}"
            with _edit_errors(number):
                _replay(edit, before, step, home, quiet)
        for name, one in FORMATS.items():
            if one.files[0] in manifest.files and not (step / one.files[0]).exists():
                export(step, step, name)
        files = {path.name: path.read_bytes() for path in step.iterdir() if path.is_file()}
        result = compare_rebuilt(source, manifest, files, bool(set))
        if claimed:
            claimed.publish(files)
    result.output, result.warnings = target, reporter.warnings
    return result


def _manifest_of(folder: Path) -> Manifest:
    manifest = read_manifest(folder / MANIFEST)
    if manifest is None:
        raise RecipeError(f"{folder} has no {MANIFEST} from tok-train. Name a trained folder.")
    if not manifest.recipe:
        raise RecipeError(
            f"{folder} was not trained by tok-train, so its manifest has no recipe to rebuild it "
            "from. `tok-train verify` checks its files against the manifest."
        )
    if TOKENIZER not in manifest.files:
        raise TokTrainError(
            f"{folder / MANIFEST}: `files` lacks {TOKENIZER}, so there is nothing to compare. "
            "Restore the manifest."
        )
    return manifest


def _recorded_work(
    path: Path, manifest: Manifest, home: Path, settings: Sequence[str]
) -> tuple[LoadedRecipe, list[Json]]:
    """The recipe and the edits, after `settings`. Those can reach an edit as `edits.0...`."""
    document = YamlDocument(plain_values(manifest.recipe | {"edits": manifest.edits}))
    origin = RecordedOrigin(
        None,
        document,
        manifest=path,
        home=home,
        folders=manifest.path_folders,
        sources=manifest.sources,
    )
    for setting in settings:
        apply_setting(setting, origin)
    if not isinstance(edits := document.value.pop("edits"), list):
        raise RecipeError("--set edits: name one key, as in edits.0.prune.sources.0.path=PATH.")
    return checked_recipe(origin), edits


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
        if not any(map(keys.get, SOURCE_KINDS)):
            raise RecipeError(
                f"{key} was text that Python gave, so the manifest cannot say where it is. Name "
                f"it with --set {key}.path=PATH, or give `corpus=` to `rebuild` in Python."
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


def _replay(edit: Json, before: Path, after: Path, home: Path, quiet: bool) -> None:
    if "reserve" in edit:
        record = edit["reserve"]
        # A count of 0 comes from --to-multiple, on a size that was a multiple already.
        amount: Json = {"count": record["count"]} if record["count"] else {"to_multiple": 1}
        reserve(before, after, pattern=record["pattern"], first=record["first"], **amount)
    elif "prune" in edit:
        record = edit["prune"]
        recipe = _recipe_of(_prune_sources(record), home)
        prune(
            before, after, size=record["size"], keep=record.get("keep"), recipe=recipe, quiet=quiet
        )
    else:
        kinds = edit.get("special", {})
        rename(
            before,
            after,
            edit["rename"],
            roles=edit["roles"],
            special=[token for token in kinds if kinds[token]],
            ordinary=[token for token in kinds if not kinds[token]],
            # Always a mapping: a string could name any file on this machine.
            chat_template={**edit["chat_template"]} if "chat_template" in edit else None,
            tokenizer_class=edit.get("tokenizer_class"),
        )


def _recipe_of(sources: list[Json], home: Path) -> LoadedRecipe:
    """For `prune`, whose paths started in the working folder, or in that of its --recipe."""
    origin = RecordedOrigin(None, YamlDocument({"vocab_size": 1, "corpus": sources}), home=home)
    loaded = checked_recipe(origin)
    for number, source in enumerate(loaded.recipe.corpus):
        place = [*source.paths, source.dataset or str(source.generator).rpartition(":")[0]][0]
        if names_files(place):
            origin.folders[f"corpus.{number}.{source.kind}"] = None
    return loaded
