"""Refuses what is known to be wrong before training, and warns of surprises."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import pairwise

from tokenizers import Tokenizer

from tok_train.corpus.batch import Batch, ReadStats
from tok_train.corpus.context import ReadContext
from tok_train.counting.inputs import Inputs
from tok_train.formats.registry import check_format
from tok_train.planning.plan import Plan
from tok_train.runtime.errors import KeyProblem, at_key, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import bare_tokenizer, normalized, pre_tokenized, with_ids
from tok_train.verification.checks import find_faults
from tok_train.verification.findings import Findings
from tok_train.verification.gate import Refusal, gate
from tok_train.verification.loaders import fail_inexact
from tok_train.verification.round_trips import PROBE

# Of each batch that is read. Every training run pays for this search.
_SEARCHED_BYTES = 500_000


def review_recipe(plan: Plan, reporter: Reporter) -> None:
    """Put the untrained tokenizer through the gate. Raises KeyProblem for a fault."""
    with _pipeline_panics(plan):
        _review(plan, reporter)


def _pipeline_panics(plan: Plan) -> AbstractContextManager[None]:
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
    if plan.learning.pre_tokenizers != plan.start.pipeline.pre_tokenizers:
        reporter.note(
            "merges are learned as if text were split at spaces; the file splits as asked."
        )
    if steps := _unloadable_in_version_1(plan.exported.pre_tokenizers):
        reporter.warn(
            f"`tokenizers` 1.0 cannot load {steps}, though earlier versions can. "
            "Leave one of the steps out if the tokenizer must load there."
        )
    tokenizer = _untrained(plan)
    folder = TokenizerFolder.of("", tokenizer, plan.config(tokenizer)).with_stop_tokens()
    findings = find_faults(folder)
    for number, name in enumerate(plan.recipe.output.formats):
        with at_key("output", "formats", number):
            caveats = check_format(name, tokenizer, folder.format_config)
        fail_inexact(name, caveats.differences, findings)
        for note in caveats.notes:
            reporter.note(note)
    try:
        pass_gate(plan, folder, reporter, findings)
    except Refusal as refusal:
        message = "\n".join([*refusal.reasons, refusal.advice]).strip()
        raise KeyProblem(findings.faults[0].at, message) from None


def pass_gate(
    plan: Plan, folder: TokenizerFolder, reporter: Reporter, findings: Findings | None = None
) -> TokenizerFolder:
    """`folder`, if it has no fault but those that the recipe allows, or that its base has too."""
    override = "To accept that, put `allow: [{}]` in the recipe."
    allowed, base = plan.recipe.allow, plan.start.folder
    return gate(folder, reporter, allowed, base, override=override, findings=findings)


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
    if plan.byte_level or plan.start.tokens:
        return plan.alphabet
    marker, steps = plan.exported.space_marker(), bare_tokenizer(**plan.exported.parts())
    characters = {
        *plan.start.characters,
        *PROBE,
        *normalized(steps, PROBE),
        *(marker[0] if marker else ""),
    }
    return plan.affixes.in_every_form(sorted(characters))


def _untrained(plan: Plan) -> FinishedTokenizer:
    """The recipe's pipeline and declared tokens over a bare alphabet, with any base's merges."""
    tokens = list(dict.fromkeys([*plan.layout.declared, *_probe_alphabet(plan)]))
    vocab = {token: number for number, token in enumerate(tokens)}
    return plan.outline.changed(
        added=(entry | {"id": vocab[token]} for token, entry in plan.outline.added.items()),
        model={"vocab": vocab, "merges": plan.start.merges},
        post_processor=with_ids(plan.outline.steps["post_processor"], vocab),
    )


def review_corpus(plan: Plan, inputs: Inputs, context: ReadContext) -> dict[int, ReadStats]:
    """Read the start of a few local files, as training would, and look for words cut at marks.

    Returns what was read of each source of text.
    """
    for given in inputs.given:
        if given.keys.ratio and not plan.recipe.parity:
            raise given.error("only `parity` uses this. Add `parity: {}`, or remove it.", "ratio")
    read = {number: ReadStats() for number in inputs.text_sources}
    cutter = bare_tokenizer(**plan.learning.parts())

    def is_cut(word: str) -> bool:
        with plan.origin.locating(), _pipeline_panics(plan):
            return _cuts_at_marks(cutter, word)

    cuts_marks = is_cut("किताब")
    for number, source in inputs.text_sources.items():
        if not source.keys.path or not source.repeatable or source.is_remote:
            continue
        for unit in source.units[:: len(source.units) // 4 + 1]:
            batch = next((chunk() for chunk in unit.chunks(context)), Batch())
            read[number].add(batch.stats)
            for warning in batch.stats.warnings:
                context.reporter.warn(warning)
            words = _marked_words(batch.text[:_SEARCHED_BYTES].tobytes()) if cuts_marks else []
            if word := next(filter(is_cut, words), None):
                cuts_marks = False
                advice = "The qwen35 preset keeps them whole, as does o200k, which GGUF lacks."
                if plan.recipe.base:
                    advice = "The base fixes that, so only a new tokenizer can keep them whole."
                context.reporter.warn(
                    f"this pre_tokenizer cuts words such as {word} (in {source.label}) at each "
                    f"vowel sign or combining mark. {advice}"
                )
    return read


def _is_mark(character: str) -> bool:
    return unicodedata.category(character) in ("Mn", "Mc")


def _marked_words(data: bytes) -> Iterable[str]:
    text = data.decode(errors="ignore")
    marks = "".join(filter(_is_mark, set(re.sub("[\0-\u02ff\ufe00-\ufe0f]+", "", text))))
    return re.findall(rf"[^\W\d_][{marks}][\w{marks}]{{0,20}}", text)[:100] if marks else []


def _cuts_at_marks(cutter: Tokenizer, word: str) -> bool:
    if cutter.pre_tokenizer is None:
        return False
    word = normalized(cutter, word)
    starts = {start for _, (start, _) in cutter.pre_tokenizer.pre_tokenize_str(word)}
    return any(n in starts and _is_mark(pair[1]) for n, pair in enumerate(pairwise(word), 1))
