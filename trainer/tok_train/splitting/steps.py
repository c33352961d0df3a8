"""The stages that do the work of each normalizer and pre-tokenizer of `tokenizers`."""

import tokenizers

from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted
from tok_train.splitting.character_maps import character_map, map_of_normalizers
from tok_train.splitting.character_sets import ANY, complement, kept_with, literal, white_space
from tok_train.splitting.edges import OuterSpace, Starts
from tok_train.splitting.normal_forms import FORMS, NormalForm
from tok_train.splitting.pieces import DROPPED, FLAG_BITS, LAST, MARKED, Pieces, Scratch, Stage
from tok_train.splitting.regex.nodes import Choice, Node, One, Repeat, Row, may_be_empty, text_node
from tok_train.splitting.regex.split import RegexSplit
from tok_train.splitting.regex.syntax import parse
from tok_train.splitting.rewriting import Rewriter
from tok_train.splitting.script_runs import ScriptRuns
from tok_train.splitting.unsupported import Unsupported
from tok_train.tokenizer.presets import PATTERNS


def normalizer_stages(step: Json) -> list[Stage]:
    match step["type"]:
        case form if form in FORMS:
            return [Rewriter(map_of_normalizers(step)), NormalForm(form)]
        case "Lowercase" | "StripAccents" | "Nmt":
            return [Rewriter(map_of_normalizers(step))]
        case "BertNormalizer":
            return _bert_stages(step)
        case "Strip":
            return [Rewriter(find=OuterSpace(step["strip_left"], step["strip_right"]))]
        case "Prepend" if step["prepend"]:
            return [Rewriter(find=Starts(), content=step["prepend"])]
        case "Replace" if _maps_one_character(step):
            return [Rewriter(character_map(step["pattern"]["String"], step["content"] + "\0"))]
        case "Replace":
            return [Rewriter(find=_ReplacedMatches(step), content=step["content"])]
    raise Unsupported(f"the {step['type']} normalizer")


def keeps_first_character(step: Json) -> bool:
    """Whether the normalizer's output starts with what it made of the input's first character."""
    if step["type"] == "Replace":
        return _maps_one_character(step) and step["content"] != ""
    return step["type"] in (*FORMS, "Lowercase")


def pre_tokenizer_stages(step: Json) -> list[Stage]:
    match step["type"]:
        case "Split":
            node, pattern = _pattern(step)
            return [RegexSplit(node, step["behavior"], step["invert"], pattern)]
        case "ByteLevel":
            stages: list[Stage] = []
            if step["add_prefix_space"]:
                stages.append(Rewriter(find=Starts(unless="  "), content=" "))
            if step.get("use_regex", True):
                stages.append(RegexSplit(parse(PATTERNS["gpt2"][0])))
            return stages
        case "Metaspace" if step["replacement"] != "\0":
            return _metaspace_stages(step)
        case "Whitespace":
            return [_keeping(Choice((_run(step, "a"), _run(step, "!"))))]
        case "WhitespaceSplit":
            return [_keeping(_run(step, "a"))]
        case "BertPreTokenizer":
            return [_keeping(Choice((_run(step, "a"), One(complement(white_space())))))]
        case "Digits":
            digit = One(kept_with(step | {"individual_digits": False}, "0"))
            return [RegexSplit(digit if step["individual_digits"] else Repeat(digit, 1, None))]
        case "Punctuation":
            mark = One(kept_with(step | {"behavior": "Contiguous"}, "!"))
            return [RegexSplit(mark, step["behavior"])]
        case "CharDelimiterSplit":
            return [RegexSplit(text_node(step["delimiter"]), "Removed")]
        case "FixedLength" if step["length"]:
            return [RegexSplit(Repeat(One(ANY), 1, step["length"]))]
        case "UnicodeScripts":
            return [ScriptRuns()]
    raise Unsupported(f"the {step['type']} pre-tokenizer")


def _pattern(step: Json) -> tuple[Node, str]:
    ((kind, pattern),) = step["pattern"].items()
    return parse(pattern) if kind == "Regex" else text_node(pattern), pattern


def _run(step: Json, witness: str) -> Node:
    """A regex for a run of the characters that `step` treats as it does `witness`."""
    return Repeat(One(kept_with(step, witness)), 1, None)


def _keeping(words: Node) -> Stage:
    """Keeps the matches, and drops the rest."""
    return RegexSplit(words, "Removed", invert=True)


def _maps_one_character(replace: Json) -> bool:
    return len(replace["pattern"].get("String", "")) == 1 and "\0" not in replace["content"]


def _bert_stages(step: Json) -> list[Stage]:
    """BertNormalizer cleans text and spaces out CJK, applies NFD, drops accents, and lowers."""
    if not (step["lowercase"] if step["strip_accents"] is None else step["strip_accents"]):
        return [Rewriter(map_of_normalizers(step))]
    cleaning = step | {"strip_accents": False, "lowercase": False}
    stripping = step | {"clean_text": False, "handle_chinese_chars": False}
    return [
        Rewriter(map_of_normalizers(cleaning, {"type": "NFD"})),
        NormalForm("NFD"),
        Rewriter(map_of_normalizers(stripping)),
    ]


def _metaspace_stages(step: Json) -> list[Stage]:
    marker, scheme = step["replacement"], step["prepend_scheme"]
    starts = None if scheme == "never" else Starts(" " + marker, only_first=scheme == "first")
    marking = Rewriter(character_map(" ", marker + "\0"), starts, marker)
    word = Row((One(literal(marker)), Repeat(One(complement(literal(marker))), 0, None)))
    return [marking, RegexSplit(word)] if step["split"] else [marking]


class _ReplacedMatches:
    """The matches of a Replace.

    If a Replace inserts text before the first character, later steps of `tokenizers` fail or garble
    that text, because it has no offsets. The kernels do not copy this, and raise Unsupported.
    """

    def __init__(self, step: Json) -> None:
        node, pattern = _pattern(step)
        self._split = RegexSplit(node, pattern=pattern)
        self._may_insert = bool(step["content"]) and may_be_empty(node)
        self._reason = f"a Replace of {quoted(pattern)}, which inserts at the start of the text"
        if self._may_insert:
            regex = tokenizers.Regex(pattern) if "Regex" in step["pattern"] else pattern
            if tokenizers.decoders.Replace(regex, "<").decode(["a"]).startswith("<a"):
                raise Unsupported(self._reason)

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        found = self._split(pieces, scratch)
        if self._may_insert and len(marks := found.marks):
            is_first = marks[:-1] & (LAST | DROPPED) != 0
            is_empty = marks[1:] >> FLAG_BITS == marks[:-1] >> FLAG_BITS
            is_match = marks[1:] & (MARKED | DROPPED) == 0
            if marks[0] == 0 or (is_first & is_empty & is_match).any():
                raise Unsupported(self._reason)
        return found
