"""Warnings about a recipe that will train, though perhaps not as its author expects."""

import json
import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

from tokenizers import Tokenizer

from tok_train.counting.inputs import Inputs
from tok_train.planning.config import class_warning
from tok_train.planning.layout import Arrangement
from tok_train.planning.plan import Blueprint
from tok_train.runtime.errors import KeyProblem, TokTrainError, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET
from tok_train.tokenizer.pipeline import Pipeline, bare_tokenizer

_REPEATED_BOUNDS = re.compile(r"(?<!\\)\{\d+,?\d*\}\+")
_PROBE = "one, two  three\nfour"


def review_recipe(blueprint: Blueprint, reporter: Reporter) -> None:
    """Warn. Raises KeyProblem for what fails when it is tried on a few words."""
    key = "normalizer" if blueprint.exported.normalizers else "pre_tokenizer"

    def explain(reason: str) -> KeyProblem:
        return KeyProblem(
            (key,),
            f"`tokenizers` fails on ordinary text with this pipeline ({reason}). "
            "Look for an empty string, a zero, or a regex that matches no characters.",
        )

    with library_errors(explain, only_panics=True):
        _review(blueprint, reporter)


def _review(blueprint: Blueprint, reporter: Reporter) -> None:
    _check_added_tokens(blueprint)
    for step in (*blueprint.learning.pre_tokenizers, *blueprint.exported.pre_tokenizers):
        if found := _REPEATED_BOUNDS.search(step.get("pattern", {}).get("Regex", "")):
            reporter.warn(
                f"`tokenizers` reads {found[0]} as a repeat of {found[0][:-1]}, not as possessive "
                "like tiktoken: a run of any length stays whole, in training as in use. "
                "Remove the + to cut it."
            )
    if (
        blueprint.learning.pre_tokenizers != blueprint.exported.pre_tokenizers
        and not blueprint.recipe.superwords
    ):
        reporter.note(
            "merges are learned as if text were split at spaces; the file splits as asked."
        )
    if blueprint.recipe.superwords and _digit_groups(blueprint.learning) != _digit_groups(
        blueprint.exported
    ):
        reporter.warn(
            "`superwords.pattern` replaces the pre_tokenizer, and groups digits in another way. "
            "Give it your rule for digits if that matters."
        )
    if warning := class_warning(blueprint.config(blueprint.outline())):
        reporter.warn(warning)
    if not blueprint.base:
        _warn_of_lost_text(blueprint, reporter)
    _check_formats(blueprint, reporter)


def _check_added_tokens(blueprint: Blueprint) -> None:
    steps = bare_tokenizer(**blueprint.exported.parts())
    takes_words_whole = blueprint.base and blueprint.base.document["model"]["ignore_merges"]
    spellings: dict[str, str] = {}
    for content, kind, key, added in blueprint.layout.declared.values():
        if not added or kind == "base":
            continue
        if added["normalized"] and steps.normalizer:
            spelling = steps.normalizer.normalize_str(content)
            other = spellings.setdefault(spelling, content)
            if not spelling or other != content:
                fate = f"the same as {quoted(other)}" if spelling else "empty"
                raise KeyProblem(
                    key,
                    f"the normalizer makes {quoted(content)} {fate}. Give it `normalized: false`.",
                )
        if takes_words_whole and added["special"]:
            splitter = steps.pre_tokenizer
            if not splitter or splitter.pre_tokenize_str(content)[:1] == [
                (content, (0, len(content)))
            ]:
                raise KeyProblem(
                    key,
                    f"the base has `ignore_merges`, so the plain word {quoted(content)} would get "
                    "this token's id. Name it like <|name|>.",
                )


def _digit_groups(pipeline: Pipeline) -> list[str]:
    splitter = bare_tokenizer(**pipeline.parts()).pre_tokenizer
    return [word for word, _ in splitter.pre_tokenize_str("1234567")]


def _probe_alphabet(blueprint: Blueprint) -> list[str]:
    if blueprint.byte_level:
        return BYTE_ALPHABET
    marker = blueprint.exported.space_marker()
    return sorted({*_PROBE, *(marker[0] if marker else "")})


def _small_document(blueprint: Blueprint) -> Json:
    """The recipe's pipeline and added tokens over a bare alphabet."""
    outline = blueprint.outline()
    tokens = list(dict.fromkeys([*blueprint.layout.declared, *_probe_alphabet(blueprint)]))
    vocab = {token: number for number, token in enumerate(tokens)}
    added = [token | {"id": vocab[token["content"]]} for token in outline["added_tokens"]]
    return outline | {"added_tokens": added, "model": outline["model"] | {"vocab": vocab}}


def _warn_of_lost_text(blueprint: Blueprint, reporter: Reporter) -> None:
    if not blueprint.byte_level and not blueprint.recipe.model.byte_fallback:
        unk = blueprint.roles.get("unk")
        reporter.warn(
            "this tokenizer loses text: characters that the corpus lacks "
            f"{f'become {unk}' if unk else 'are dropped without a trace'}. "
            "`model.byte_fallback: true` or `alphabet: bytes` keeps them."
        )
    tokenizer = Tokenizer.from_str(json.dumps(_small_document(blueprint)))

    def round_trip(text: str) -> str:
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        return str(tokenizer.decode(ids, skip_special_tokens=False))

    ordinary = [token["content"] for token in blueprint.layout.added_tokens if not token["special"]]
    changed = [token for token in ordinary if round_trip(f"one{token}two") != f"one{token}two"]
    if changed and round_trip("onetwo") == "onetwo":
        text = f"one{changed[0]}two"
        reporter.warn(
            f"decoding gains or loses a space around the added tokens {some_of(changed)}: "
            f"{quoted(text)} comes back as {quoted(round_trip(text))}."
        )
    elif round_trip(_PROBE) != _PROBE:
        reporter.warn(
            f"decoding does not give the text back: {quoted(_PROBE)} comes back as "
            f"{quoted(round_trip(_PROBE))}."
        )


def _check_formats(blueprint: Blueprint, reporter: Reporter) -> None:
    if not blueprint.recipe.output.formats:
        return
    from tok_train.formats.registry import check_format

    if blueprint.base:
        ids: Arrangement = blueprint.layout.preview(BYTE_ALPHABET if blueprint.byte_level else [])
        document = blueprint.document(ids, blueprint.base.document["model"]["merges"])
    else:
        document = _small_document(blueprint)
    for number, name in enumerate(blueprint.recipe.output.formats):
        try:
            caveats = check_format(name, document)
        except TokTrainError as error:
            raise KeyProblem(("output", "formats", number), str(error)) from None
        for caveat in caveats:
            reporter.warn(caveat)


def review_corpus(blueprint: Blueprint, inputs: Inputs, reporter: Reporter) -> None:
    """Read the start of a few local files, as training would, and look for words cut at marks."""
    cutter = bare_tokenizer(**blueprint.learning.parts())
    cuts_marks = _cuts_at_marks(cutter, "किताब")
    for number, plan in inputs.plans.items():
        if not inputs.sources[number].path or not plan.repeatable or "://" in plan.label:
            continue
        for unit in plan.units[:: len(plan.units) // 4 + 1]:
            chunk = next(unit.chunks(), None)
            text = chunk().text.tobytes().decode() if chunk else ""
            words = _marked_words(text) if cuts_marks else []
            if word := next((word for word in words if _cuts_at_marks(cutter, word)), None):
                cuts_marks = False
                reporter.warn(
                    f"this pre_tokenizer cuts words such as {word} (in {plan.label}) at each "
                    "vowel sign or combining mark. The o200k preset keeps them whole."
                )


def _is_mark(character: str) -> bool:
    return unicodedata.category(character) in ("Mn", "Mc")


def _marked_words(text: str) -> Iterable[str]:
    marks = "".join(filter(_is_mark, set(re.sub("[\0-\u02ff\ufe00-\ufe0f]+", "", text))))
    return re.findall(rf"[^\W\d_][{marks}][\w{marks}]{{0,20}}", text)[:100] if marks else []


def _cuts_at_marks(cutter: Tokenizer, word: str) -> bool:
    if cutter.pre_tokenizer is None:
        return False
    word = cutter.normalizer.normalize_str(word) if cutter.normalizer else word
    starts = {start for _, (start, _) in cutter.pre_tokenizer.pre_tokenize_str(word)}
    return any(n in starts and _is_mark(pair[1]) for n, pair in enumerate(pairwise(word), 1))
