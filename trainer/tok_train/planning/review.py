"""Warnings about a recipe that will train, though perhaps not as its author expects."""

import re
from contextlib import AbstractContextManager, suppress

from tok_train.formats.registry import check_format
from tok_train.planning.layout import Arrangement
from tok_train.planning.plan import Plan
from tok_train.runtime.errors import KeyProblem, TokTrainError, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.config import GENERIC_CLASS
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import bare_tokenizer, normalized, pre_tokenized
from tok_train.tokenizer.transformers_classes import LLAMA, class_named

_REPEATED_BOUNDS = re.compile(r"(?<!\\)\{\d+,?\d*\}\+")
_PROBE = "one, two  three\nfour 56th"


def review_recipe(plan: Plan, reporter: Reporter) -> None:
    """Try the recipe on a few words. Warns of surprises, and raises KeyProblem for failures."""
    with pipeline_panics(plan):
        _review(plan, reporter)


def pipeline_panics(plan: Plan) -> AbstractContextManager[None]:
    """Turns a panic of `tokenizers`, while it tries the pipeline, into a KeyProblem."""
    key = "normalizer" if plan.exported.normalizers else "pre_tokenizer"

    def explain(reason: str) -> KeyProblem:
        return KeyProblem(
            (key,),
            f"`tokenizers` fails on ordinary text with this pipeline ({reason}). "
            "Look for an empty string, a zero, or a regex that matches no characters.",
        )

    return library_errors(explain, only_panics=True)


def _review(plan: Plan, reporter: Reporter) -> None:
    _check_added_tokens(plan)
    for step in (*plan.learning.pre_tokenizers, *plan.exported.pre_tokenizers):
        if found := _REPEATED_BOUNDS.search(step.get("pattern", {}).get("Regex", "")):
            reporter.warn(
                f"`tokenizers` reads {found[0]} as a repeat of {found[0][:-1]}, not as possessive "
                "like tiktoken: a run of any length stays whole, in training as in use. "
                "Remove the + to cut it."
            )
    if plan.learning.pre_tokenizers != plan.start.pipeline.pre_tokenizers:
        reporter.note(
            "merges are learned as if text were split at spaces; the file splits as asked."
        )
    # A base's class is kept only where it is exact, and Plan has checked Llama's.
    name = plan.recipe.output.tokenizer_config.get("tokenizer_class", GENERIC_CLASS)
    if name != GENERIC_CLASS and class_named(name) is not LLAMA:
        reporter.warn(
            f"with tokenizer_class {name}, transformers may ignore this pipeline, or not load at "
            f"all. {GENERIC_CLASS} always follows it; `tok-train verify` tests your class."
        )
    if steps := _unloadable_in_version_1(plan.exported.pre_tokenizers):
        reporter.warn(
            f"`tokenizers` 1.0 cannot load {steps}, though earlier versions can. "
            "Leave one of the steps out if the tokenizer must load there."
        )
    _warn_of_lost_text(plan, reporter)
    _warn_of_bos_mismatch(plan, reporter)
    _check_formats(plan, reporter)


def _warn_of_bos_mismatch(plan: Plan, reporter: Reporter) -> None:
    if "chat_template" in (config := plan.config(plan.outline)):
        from tok_train.tokenizer.chat_checks import bos_mismatch  # Jinja is slow to import.

        with suppress(TokTrainError):  # A base's template may be faulty, which `verify` reports.
            if warning := bos_mismatch(config):
                reporter.warn(warning)


def _unloadable_in_version_1(steps: list[Json]) -> str | None:
    if len(steps) > 1 and any(step.get("add_prefix_space") for step in steps):
        return "ByteLevel with `add_prefix_space` beside other pre-tokenizers"
    for number, step in enumerate(steps[1:], 1):
        is_like_t5 = number == 1 and steps[0]["type"] == "WhitespaceSplit"
        if step["type"] == "Metaspace" and not (is_like_t5 and step["prepend_scheme"] == "always"):
            return f"Metaspace after {steps[number - 1]['type']}"
    return None


def _check_added_tokens(plan: Plan) -> None:
    steps = bare_tokenizer(**plan.exported.parts())
    takes_words_whole = plan.start.model.get("ignore_merges")
    spellings: dict[str, str] = {}
    for content, kind, key, added in plan.layout.declared.values():
        if not added or kind == "base":
            continue
        if added["normalized"] and steps.normalizer:
            spelling = normalized(steps, content)
            other = spellings.setdefault(spelling, content)
            if not spelling or other != content:
                fate = f"the same as {quoted(other)}" if spelling else "empty"
                raise KeyProblem(
                    key,
                    f"the normalizer makes {quoted(content)} {fate}. Give it `normalized: false`.",
                )
        if takes_words_whole and added["special"] and pre_tokenized(steps, content) == [content]:
            raise KeyProblem(
                key,
                f"the base has `ignore_merges`, so the plain word {quoted(content)} would get "
                "this token's id. Name it like <|name|>.",
            )


def _probe_alphabet(plan: Plan) -> list[str]:
    if plan.byte_level:
        return plan.alphabet
    marker, steps = plan.exported.space_marker(), bare_tokenizer(**plan.exported.parts())
    characters = {*_PROBE, *normalized(steps, _PROBE), *(marker[0] if marker else "")}
    return plan.affixes.in_every_form(sorted(characters))


def _small_tokenizer(plan: Plan) -> FinishedTokenizer:
    """The recipe's pipeline and added tokens over a bare alphabet."""
    tokens = list(dict.fromkeys([*plan.layout.declared, *_probe_alphabet(plan)]))
    vocab = {token: number for number, token in enumerate(tokens)}
    added = (entry | {"id": vocab[token]} for token, entry in plan.outline.added.items())
    return plan.outline.changed(added=added, model={"vocab": vocab})


def _warn_of_lost_text(plan: Plan, reporter: Reporter) -> None:
    """With a base, only the new tokens are tested: the recipe cannot change the base's pipeline."""
    declared, has_base = plan.layout.declared.values(), bool(plan.start.tokens)
    added = [content for content, kind, _, entry in declared if entry and kind != "base"]
    if has_base and not added:
        return
    if not has_base and not plan.byte_level and not plan.recipe.model.byte_fallback:
        unk = plan.roles.get("unk")
        reporter.warn(
            "this tokenizer loses text: characters that the corpus lacks "
            f"{f'become {unk}' if unk else 'are dropped without a trace'}. "
            "`model.byte_fallback: true` or `alphabet: bytes` keeps them."
        )
    tokenizer = _small_tokenizer(plan).loaded

    def round_trip(text: str) -> str:
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        return str(tokenizer.decode(ids, skip_special_tokens=False))

    texts = {token: f"one{token}two" for token in added}
    changed = [token for token, text in texts.items() if round_trip(text) != text]
    if changed and round_trip("onetwo") == "onetwo":
        text = texts[changed[0]]
        reporter.warn(
            f"decoding gains or loses a space around the tokens {some_of(changed)}: "
            f"{quoted(text)} comes back as {quoted(round_trip(text))}."
        )
    if not has_base and round_trip(_PROBE) not in (_PROBE, normalized(tokenizer, _PROBE)):
        reporter.warn(
            f"decoding does not give the text back: {quoted(_PROBE)} comes back as "
            f"{quoted(round_trip(_PROBE))}."
        )


def _check_formats(plan: Plan, reporter: Reporter) -> None:
    if not plan.recipe.output.formats:
        return
    if plan.start.tokens:
        ids: Arrangement = plan.layout.preview(plan.alphabet if plan.byte_level else [])
        tokenizer = plan.tokenizer(ids, plan.start.merges)
    else:
        tokenizer = _small_tokenizer(plan)
    for number, name in enumerate(plan.recipe.output.formats):
        try:
            caveats = check_format(name, tokenizer, plan.config(tokenizer))
        except TokTrainError as error:
            raise KeyProblem(("output", "formats", number), str(error)) from None
        for caveat in caveats:
            reporter.warn(caveat)
