"""A pipeline as a chain of kernels."""

from collections.abc import Callable
from itertools import takewhile

import numpy as np

from tok_train.runtime.json_files import Json
from tok_train.splitting.character_sets import complement, kept_with, literal
from tok_train.splitting.normalizing import SpanNormalizer
from tok_train.splitting.pieces import Pieces, Scratch
from tok_train.splitting.regex_split import RegexSplit
from tok_train.splitting.regex_syntax import Choice, Node, One, Repeat, Row, Unsupported, parse
from tok_train.splitting.space_marking import SpaceMarker
from tok_train.splitting.token_cutter import TokenCutter
from tok_train.tokenizer.pipeline import Pipeline, bare_tokenizer
from tok_train.tokenizer.presets import PATTERNS

Stage = Callable[[Pieces, Scratch], Pieces]


class FastSplitter:
    """Raises Unsupported for a pipeline, or a batch, that it cannot split exactly."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._stages = _cutters(pipeline, normalized=False)
        if pipeline.normalizers:
            self._stages.append(SpanNormalizer(pipeline.normalizers))
        self._stages += _cutters(pipeline, normalized=True)
        steps = pipeline.pre_tokenizers
        before_bytes = len(list(takewhile(lambda step: step["type"] != "ByteLevel", steps)))
        if len(steps) > before_bytes + 1:
            raise Unsupported("a step after ByteLevel")
        # Normalizing can spread the first character over several pieces, all of them "first".
        first_is_known = not pipeline.normalizers or not any(
            token["normalized"] for token in pipeline.added_tokens
        )
        for index, step in enumerate(steps):
            if step.get("prepend_scheme") == "first" and (index or not first_is_known):
                raise Unsupported("Metaspace with `prepend_scheme: first` after other cuts")
            self._stages += _stages(step)

    def split(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        """The result lies in `scratch`, and is valid until its next use."""
        for stage in self._stages:
            pieces = stage(pieces, scratch)
        return pieces

    def warm_up(self) -> None:
        """Compile every kernel now: numba cannot do that from two threads at once."""
        self.split(Pieces.ending_at(np.empty(0, np.uint8), np.empty(0, np.int64)), Scratch())
        for stage in self._stages:
            if isinstance(stage, SpanNormalizer):
                stage.warm_up()


def _cutters(pipeline: Pipeline, normalized: bool) -> list[Stage]:
    normalizer = normalized and bare_tokenizer(**pipeline.parts()).normalizer
    tokens: dict[bytes, bool] = {}
    for token in pipeline.added_tokens:
        if token["normalized"] == normalized:
            content = normalizer.normalize_str(token["content"]) if normalizer else token["content"]
            has_options = token["lstrip"] or token["rstrip"] or token["single_word"]
            tokens[content.encode()] = has_options or tokens.get(content.encode(), False)
    return [TokenCutter(tokens)] if tokens else []


def _text(text: str) -> Node:
    if not text:
        raise Unsupported("an empty pattern")
    return Row(tuple(One(literal(character)) for character in text))


def _run(step: Json, witness: str) -> Node:
    return Repeat(One(kept_with(step, witness)), 1, None)


def _stages(step: Json) -> list[Stage]:
    match step["type"]:
        case "Split":
            pattern = step["pattern"]
            node = parse(pattern["Regex"]) if "Regex" in pattern else _text(pattern["String"])
            return [RegexSplit(node, step["behavior"], step["invert"])]
        case "ByteLevel":
            stages: list[Stage] = [SpaceMarker(" ", "always")] if step["add_prefix_space"] else []
            if step.get("use_regex", True):
                stages.append(RegexSplit(parse(PATTERNS["gpt2"][0])))
            return stages
        case "Metaspace":
            marker = literal(step["replacement"])
            word = Row((One(marker), Repeat(One(complement(marker)), 0, None)))
            stages = [SpaceMarker(step["replacement"], step["prepend_scheme"])]
            return [*stages, RegexSplit(word)] if step["split"] else stages
        case "Whitespace":
            return [RegexSplit(Choice((_run(step, "a"), _run(step, "!"))), "Removed", invert=True)]
        case "WhitespaceSplit":
            return [RegexSplit(_run(step, "a"), "Removed", invert=True)]
        case "Digits":
            digit = One(kept_with(step | {"individual_digits": False}, "0"))
            return [RegexSplit(digit if step["individual_digits"] else Repeat(digit, 1, None))]
        case "Punctuation":
            mark = One(kept_with(step | {"behavior": "Contiguous"}, "!"))
            return [RegexSplit(mark, step["behavior"])]
        case "CharDelimiterSplit":
            return [RegexSplit(_text(step["delimiter"]), "Removed")]
    raise Unsupported(f"the {step['type']} pre-tokenizer")
