"""The kernels against `tokenizers`, for every step, on random text."""

import unicodedata

import pytest
from hypothesis import given, settings

from helpers.splitting import (
    documents,
    fast_words,
    pipeline,
    reference_words,
    replace,
    split,
    texts,
    token,
    words_across_lanes,
)
from tok_train.splitting.fast import FastSplitter, splitting_path
from tok_train.splitting.pieces import ADDED, ADDED_NORMALIZED, FLAG_BITS, FLAGS, Pieces, Scratch
from tok_train.splitting.reference import ReferenceSplitter
from tok_train.splitting.unsupported import Unsupported
from tok_train.tokenizer.normal_form import for_learning
from tok_train.tokenizer.pipeline import bare_tokenizer
from tok_train.tokenizer.presets import PATTERNS, PRESETS

TOKENS = [token("<s>"), token("</s>"), token("<s>a"), token("é", True), token("Ab", True)]
STRIPPING = [
    token("<s>", rstrip=True),
    token("<m>", lstrip=True),
    token("ab", single_word=True),
    token("word", True, single_word=True, lstrip=True, rstrip=True),
]
FIRST = {"type": "Metaspace", "prepend_scheme": "first"}
PREPEND = {"type": "Prepend", "prepend": "▁"}
BERT = {"type": "BertNormalizer"}
NORMALIZERS = ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "Strip", "Nmt", "BertNormalizer"]
PIPELINES = {
    **{name: pipeline([name]) for name in PRESETS},
    **{name: pipeline(["o200k"], [name], TOKENS) for name in NORMALIZERS},
    "StripAccents": pipeline(["none"], ["NFD", "StripAccents"], TOKENS),
    "NFKC, Lowercase, NFC": pipeline(["none"], ["NFKC", "Lowercase", "NFC"]),
    "cased BERT": pipeline(["BertPreTokenizer"], [BERT | {"lowercase": False}], TOKENS),
    "Llama 2": for_learning(pipeline(["none"], [PREPEND, replace("▁", String=" ")], TOKENS)),
    "one space": pipeline(["gpt2"], ["NFKC", replace(" ", Regex=" {2,}"), "Strip"], STRIPPING),
    "left Strip": pipeline(["none"], [{"type": "Strip", "strip_right": False}, PREPEND, PREPEND]),
    "Replace": pipeline(
        ["none"],
        [replace("", String="a"), replace("<long text>", String="."), replace("\0", String="  ")],
    ),
    "inserting": pipeline(["ByteLevel"], [replace("-", Regex=r"(?<=\w)\b")], TOKENS[:2]),
    "stripping tokens": pipeline(["metaspace"], [], STRIPPING),
    "ByteLevel": pipeline(["ByteLevel"], [], TOKENS),
    "Digits": pipeline(["Digits", "WhitespaceSplit"]),
    "single digits": pipeline(["metaspace", {"type": "Digits", "individual_digits": True}]),
    "UnicodeScripts": pipeline(["UnicodeScripts"], [], TOKENS),
    "FixedLength": pipeline(["Punctuation", {"type": "FixedLength", "length": 3}]),
    "first": pipeline([FIRST], [], TOKENS + STRIPPING[1:]),
    "first, NFC": pipeline([FIRST], ["NFC", replace("xy", String="a")], TOKENS[:2]),
    "late Metaspace": pipeline(["Punctuation", {"type": "Metaspace", "split": False}]),
    "delimiter": pipeline([{"type": "CharDelimiterSplit", "delimiter": "a"}]),
    "string": pipeline([{"type": "Split", "pattern": {"String": "."}}]),
    "french": pipeline([split(r"[+=]|[^\S\r\n]*[\n\r]+|[^\S\r\n]+"), split(r"\p{N}{1,3}")]),
    "capped runs": pipeline([split(r" ?(?<c>[^\s\p{N}])\k<c>{1}|" + PATTERNS["o200k"][0])]),
    "digits from the right": pipeline([split(r"\d{1,3}(?=(?:\d{3})*\b)"), "o200k"]),
    "tiktoken's": pipeline(
        [split(r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+|\s++$|\s+(?!\S)|\s")]
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_kernels_find_the_words_that_tokenizers_finds(name):
    fast, reference = FastSplitter(PIPELINES[name]), ReferenceSplitter(PIPELINES[name])

    @settings(max_examples=40)
    @given(documents)
    def check(documents):
        assert fast_words(fast, documents) == reference_words(reference, documents)

    check()


@pytest.mark.parametrize(
    "name", ["o200k", "whitespace", "Digits", "NFC", "NFKD", "BertNormalizer", "UnicodeScripts"]
)
def test_every_assigned_character_and_some_others(name):
    codes = [code for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    common = ("Lo", "Cn", "Co")
    characters = [
        c for c in map(chr, codes) if ord(c) % 16 == 0 or unicodedata.category(c) not in common
    ]
    documents = ["a\u0323".join(characters[n : n + 50]) for n in range(0, len(characters), 50)]
    expected = reference_words(ReferenceSplitter(PIPELINES[name]), documents)
    assert fast_words(FastSplitter(PIPELINES[name]), documents) == expected


@pytest.mark.parametrize("name", ["gpt2", "o200k", "deepseek3", "capped runs", "one space"])
def test_a_lane_may_begin_at_any_byte(name):
    documents = ["We'll  see:\n\n    12345 中文ABC 😀😀\u3000 x", "", "aaab--é\u0301 \r\n"]
    fast = FastSplitter(PIPELINES[name])
    expected = reference_words(ReferenceSplitter(PIPELINES[name]), documents)
    for offset in range(80):
        assert words_across_lanes(fast, documents, offset) == expected


@given(texts)
def test_the_reference_is_the_plain_pre_tokenizer(text):
    steps = pipeline(["llama3"])
    words = bare_tokenizer(**steps.parts()).pre_tokenizer.pre_tokenize_str(text)
    assert reference_words(ReferenceSplitter(steps), [text]) == [w.encode() for w, _ in words]


@pytest.mark.parametrize("name", ["one space", "Llama 2", "cased BERT", "UnicodeScripts"])
def test_documents_and_added_tokens_can_be_told_after_every_stage(name):
    steps = PIPELINES[name]
    fast, reference = FastSplitter(steps), ReferenceSplitter(steps)

    @settings(max_examples=25)
    @given(documents)
    def check(documents):
        (text, marks), ends = fast.split_documents(Pieces.of(documents), Scratch())
        edges = [0, *(marks >> FLAG_BITS)]
        for document, first, last in zip(documents, [0, *ends][:-1], ends, strict=True):
            pieces = [
                (text[edges[n] : edges[n + 1]].tobytes(), marks[n] & FLAGS)
                for n in range(first, last)
            ]
            added = [
                1 + steps.added_tokens.index(fast.added_tokens[flags][piece])
                for piece, flags in pieces
                if piece and flags in (ADDED, ADDED_NORMALIZED)
            ]
            assert added == list(filter(None, reference._tokenizer.encode(document).ids))

    check()


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (pipeline([split(r"a\X")]), r"this escape (`\X` in the regex)"),
        (pipeline([split(r"a|(?i:'st)")]), "(`(?i:'st)` in the regex)"),
        (pipeline([split(r"x(?:|a){2}")]), "(`(?:|a){2}` in the regex)"),
        (pipeline([split(r"(a\1?)")]), r"(`\1` in the regex)"),
        (pipeline([split(r"(?<=\b ?).")]), r"(`(?<=\b ?)` in the regex)"),
        (pipeline([split("(?<!a).+b")]), "or lookaround, then .* or .+"),
        (pipeline(["ByteLevel", "Digits"]), "a Digits step after ByteLevel"),
        (pipeline([FIRST], ["Strip"]), "`prepend_scheme: first`"),
        (pipeline(["none"], [replace("▁", Regex="^")]), "inserts at the start of the text"),
    ],
)
def test_the_path_quotes_what_the_kernels_cannot_do_and_gives_the_cost(steps, reason):
    path = splitting_path(steps)
    assert not path.compiled
    assert reason in path.message
    assert "1 MB a second" in path.message


@pytest.mark.parametrize(
    ("steps", "fine", "declined"),
    [
        (pipeline(["gpt2"], [], [token("<m>", rstrip=True), token("\n")]), "<m> a\n", "<m> \n a"),
        (pipeline(["none"], [replace("-", Regex="(?=b)")]), "ab", "ba"),
    ],
)
def test_rare_text_is_declined_only_where_it_occurs(steps, fine, declined):
    fast = FastSplitter(steps)
    assert fast_words(fast, [fine]) == reference_words(ReferenceSplitter(steps), [fine])
    for batch in ([declined], [fine, declined]):
        with pytest.raises(Unsupported):
            fast_words(fast, batch)


def test_a_run_notes_the_slow_path_and_its_cost(cli, tmp_path):
    (tmp_path / "a.txt").write_text("some text")
    (tmp_path / "recipe.yaml").write_text(
        "corpus: a.txt\nvocab_size: 258\npre_tokenizer: [{split: '\\X+'}]"
    )
    outcome = cli("train", "recipe.yaml", "-o", "out")
    assert outcome.status == 0
    assert splitting_path(pipeline([split(r"\X+")])).message in " ".join(outcome.err.split())
