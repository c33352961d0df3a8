"""From what was learned to checked files."""

from pathlib import Path

from tokenizers import Tokenizer

from tok_train.layout import Arrangement
from tok_train.learning import Learner
from tok_train.machine import release_memory
from tok_train.output.folder import MANIFEST, OutputFolder
from tok_train.output.manifest import build_manifest
from tok_train.output.serialize import json_bytes
from tok_train.output.tokenizer_file import reloaded, tokenizer_bytes
from tok_train.preparing import Job
from tok_train.recipe.presets import Json


def assemble(
    job: Job, learner: Learner, findings: Json, folder: OutputFolder | None
) -> tuple[Tokenizer, Json]:
    """Returns the tokenizer as it loads from its file, and the manifest."""
    release_memory()
    blueprint, tokens = job.blueprint, learner.tokens
    ids = blueprint.layout.arrange(learner.alphabet, learner.learned)
    if fillers := ids.kinds.count("filler"):
        job.reporter.warn(
            f"the corpus ran out of merges: {fillers:,} ids are fillers, which no text encodes to."
        )
    document = blueprint.document(
        ids, [(tokens[left], tokens[right]) for left, right, _ in learner.merges]
    )
    config = blueprint.config(document)
    files = {
        "tokenizer.json": tokenizer_bytes(document),
        "tokenizer_config.json": json_bytes(config),
        "added_tokens.json": json_bytes(ids.added_ids, sort_keys=True),
    }
    for name in blueprint.recipe.output.formats:
        from tok_train.export.formats import render_format

        files |= render_format(name, document, config, str(blueprint.recipe.name))
    if blueprint.base:
        findings = findings | _compare(job, blueprint.base.document, document, learner, ids, files)
    manifest = build_manifest(blueprint, ids, findings, files)
    if folder is None:
        return reloaded(files["tokenizer.json"], document), manifest
    loaded = []

    def check(staging: Path) -> None:
        loaded.append(reloaded(staging / "tokenizer.json", document))

    folder.publish(files | {MANIFEST: json_bytes(manifest)}, check)
    return loaded[0], manifest


def _compare(
    job: Job,
    base: Json,
    document: Json,
    learner: Learner,
    ids: Arrangement,
    files: dict[str, bytes],
) -> Json:
    """Adds new_tokens.json to `files`, and returns the manifest's entry."""
    from tok_train.continuing import measure_change, old_ids_of_new_tokens, plain_tokenizer

    before = plain_tokenizer(base)
    files["new_tokens.json"] = json_bytes(old_ids_of_new_tokens(before, learner, ids))
    change = measure_change(before, plain_tokenizer(document), job.old_text)
    return {"base": {"vocab_size": learner.inherited, "old_text": change}}
