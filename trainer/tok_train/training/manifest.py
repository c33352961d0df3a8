"""manifest.json. Nothing in it depends on the clock, the threads or the output folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from fractions import Fraction

from tok_train.counting.mixing import WeightedSource
from tok_train.planning.layout import Arrangement
from tok_train.planning.plan import Blueprint
from tok_train.recipe.schema import FIXED_BY_BASE
from tok_train.runtime.json_files import Json
from tok_train.runtime.versions import library_versions
from tok_train.storage.manifest import FORMAT_VERSION, file_hashes


def describe_sources(sources: Sequence[tuple[WeightedSource, Fraction]]) -> list[Json]:
    total = sum(size for _, size in sources) or 1
    return [
        {
            "source": one.label,
            **asdict(one.stats),
            "weight": float(one.weight),
            "share": round(float(size / total), 6),
        }
        for one, size in sources
    ]


def build_manifest(
    blueprint: Blueprint, ids: Arrangement, findings: Json, files: Mapping[str, bytes]
) -> Json:
    """`findings` are `sources` and what else training measured."""
    recipe, pipeline = blueprint.recipe, blueprint.exported
    specials = {token["content"]: token["id"] for token in ids.added_tokens if token["special"]}
    free_slots = {token for token, n in specials.items() if ids.kinds[n] == "reserved"}
    free_slots |= blueprint.base.free_slots if blueprint.base else set()
    resolved = recipe.model_dump(exclude={"output": {"dir"}})
    if recipe.base:
        resolved = {key: value for key, value in resolved.items() if key not in FIXED_BY_BASE}
    # Through JSON, so that the manifest in memory equals the one on disk.
    resolved = json.loads(json.dumps(resolved))
    resolved["corpus"] = [source.model_dump(exclude_defaults=True) for source in recipe.corpus]
    return {
        "name": recipe.name,
        "vocab_size": len(ids.tokens),
        "special_token_ids": specials,
        "normalization": "+".join(step["type"] for step in pipeline.normalizers) or "none",
        "algorithm": "Byte-level BPE" if pipeline.byte_level else "Character-level BPE",
        "format_version": FORMAT_VERSION,
        "fillers": ids.kinds.count("filler"),
        "reserved_free": {token: n for token, n in specials.items() if token in free_slots},
        "recipe": resolved,
        **findings,
        "versions": library_versions(),
        "files": file_hashes(files),
    }
