"""From what was learned to checked files."""

from pathlib import Path

from tokenizers import Tokenizer

from tok_train.methods.learner import Learner
from tok_train.planning.layout import Arrangement
from tok_train.planning.plan import Blueprint
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.runtime.machine import release_memory
from tok_train.runtime.resources import Resources
from tok_train.storage.manifest import MANIFEST
from tok_train.storage.output_folder import OutputFolder
from tok_train.training.job import Job
from tok_train.training.manifest import build_manifest
from tok_train.training.tokenizer_file import reloaded, tokenizer_bytes

# Measured: building the files and loading them again; and what extra formats add.
_MEMORY_PER_ID = 1300
_FORMATS_MEMORY_PER_ID = 1100
_MEMORY_PER_CHARACTER = 15


def output_memory(blueprint: Blueprint) -> int:
    has_formats = bool(blueprint.recipe.output.formats)
    return blueprint.layout.size * (_MEMORY_PER_ID + _FORMATS_MEMORY_PER_ID * has_formats)


def assemble(
    job: Job, learner: Learner, findings: Json, folder: OutputFolder | None, resources: Resources
) -> tuple[Tokenizer, Json]:
    """Returns the tokenizer as it loads from its file, and the manifest. Uses `learner` up."""
    resources.require(
        _MEMORY_PER_CHARACTER * sum(map(len, learner.tokens)),
        "for tokens this long, which `model.max_token_length` prevents",
    )
    ids = job.blueprint.layout.arrange(learner.alphabet, learner.learned)
    if fillers := ids.kinds.count("filler"):
        job.reporter.warn(
            f"the corpus ran out of merges: {fillers:,} ids are fillers, which no text encodes to."
        )
    files, comparison = _files(job, learner, ids)
    learner.merges.clear()
    release_memory()
    manifest = build_manifest(job.blueprint, ids, findings | comparison, files)
    if folder is None:
        return reloaded(files["tokenizer.json"], ids), manifest
    loaded = []

    def check(staging: Path) -> None:
        loaded.append(reloaded(staging / "tokenizer.json", ids))

    folder.publish(files | {MANIFEST: json_bytes(manifest)}, check)
    return loaded[0], manifest


def _files(job: Job, learner: Learner, ids: Arrangement) -> tuple[dict[str, bytes], Json]:
    """All but the manifest, and what it is to say of a base."""
    blueprint, tokens = job.blueprint, learner.tokens
    merges = [(tokens[left], tokens[right]) for left, right, _ in learner.merges]
    document = blueprint.document(ids, merges)
    config = blueprint.config(document)
    files = {
        "tokenizer.json": tokenizer_bytes(document),
        "tokenizer_config.json": json_bytes(config),
        "added_tokens.json": json_bytes(ids.added_ids, sort_keys=True),
    }
    for name in blueprint.recipe.output.formats:
        from tok_train.formats.registry import render_format

        files |= render_format(name, document, config, str(blueprint.recipe.name))
        release_memory()
    if not blueprint.base:
        return files, {}
    from tok_train.methods.continued import measure_change, old_ids_of_new_tokens, plain_tokenizer

    before = plain_tokenizer(blueprint.base.document)
    files["new_tokens.json"] = json_bytes(old_ids_of_new_tokens(before, learner, ids))
    change = measure_change(before, plain_tokenizer(document), job.old_text)
    return files, {"base": {"vocab_size": learner.inherited, "old_text": change}}
