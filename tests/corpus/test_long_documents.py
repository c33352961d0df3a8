"""Documents, and the places where long ones are cut."""

import gzip
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers

from helpers.corpora import as_jsonl, as_parquet, read_bytes, read_source, rows_of, small_sizes
from tok_train.corpus.parsing import utf8
from tok_train.corpus.sources.opening import open_iterable
from tok_train.tokenizer.presets import PATTERNS


def texts_of(*bits, most=300):
    sizes = st.integers(0, most)
    return sizes.flatmap(lambda n: st.lists(st.sampled_from(bits), min_size=n, max_size=n)).map(
        "".join
    )


def cut(*documents):
    return read_source(open_iterable(documents)).texts


def splitter(name):
    if name == "whitespace":
        return pre_tokenizers.Whitespace()
    if name == "metaspace":
        return pre_tokenizers.Metaspace()
    steps = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in PATTERNS[name]]
    return pre_tokenizers.Sequence(steps)


SPLITTERS = {name: splitter(name) for name in [*PATTERNS, "whitespace", "metaspace"]}


@given(texts_of(*"aB1.'/  \n\n\r\t\x1c\x85\xa0\u2003\u3000\u0301水é▁", "'s", "1234", most=120))
def test_cuts_leave_the_words_of_the_presets(text):
    with small_sizes(piece=8, reach=4, forced_every=1000):
        pieces = cut(text)
    assert "".join(pieces) == text
    for name, split in SPLITTERS.items():
        # For Metaspace a line end is part of a word.
        if name != "metaspace" or all(piece[0] == " " for piece in pieces[1:]):
            words = [word for piece in pieces for word, _ in split.pre_tokenize_str(piece)]
            assert words == [word for word, _ in split.pre_tokenize_str(text)], name


@pytest.mark.parametrize(
    "pieces",
    [
        ["abcdefghi\nj. k", " l"],
        ["abcdefghi\nj.", " k"],
        ["abcdefghi\n", "jkl"],
        ["abcdefghi\n/k\n\nl"],
        ["abcdefgh\u3000 k"],
        ["A" * 24, "A" * 24, "A"],
        ["A" * 23 + "水", "A"],
    ],
)
def test_the_rule_by_hand(pieces):
    with small_sizes(piece=8, reach=7, forced_every=3):
        assert cut("".join(pieces)) == pieces


def test_at_full_size_a_long_word_stays_whole_and_prose_is_cut():
    word, prose = "ACGT" * 2_500_000, "mill wheel " * 300_000
    assert read_bytes("dna.txt", word).texts == [word]
    found = read_bytes("prose.txt", prose)
    assert found.texts == cut(prose)
    assert [round(len(piece) / 2**20, 2) for piece in found.texts] == [1, 1, 1, 0.15]
    assert found.stats.documents == 1


DOCUMENTS = {
    "file": lambda text: [text] if text else [],
    "line": lambda text: re.findall(r".*\n|.+", text),
    "paragraph": lambda text: [part for part in re.split(r"(?<=\n\n)(?!\n)", text) if part],
}


@settings(max_examples=150)
@given(
    texts_of("a", "é", "水", ".", " ", "\n", "\n", "word " * 9, "x" * 50, most=100),
    st.sampled_from(list(DOCUMENTS)),
)
def test_any_container_gives_the_same_pieces(text, mode):
    text = "a\n" + text
    whole = DOCUMENTS[mode](text)
    windows = text.replace("\n", "\r\n")
    with small_sizes():
        expected = cut(*whole)
        copies = [text, "\ufeff" + text, gzip.compress(text.encode()), windows.encode("utf-16")]
        for copy in [*copies, windows]:
            found = read_bytes("a.txt", copy, documents=mode)
            assert (found.texts, found.stats.documents) == (expected, len(whole))
        for name, copy in (("a.jsonl", as_jsonl), ("a.parquet", as_parquet)):
            found = read_bytes(name, copy(rows_of(whole)))
            assert (found.texts, found.stats.documents) == (expected, len(whole))


@given(texts_of("a", " ", "\r", "\n", "\r\n", "x" * 40, most=150), st.sampled_from(list(DOCUMENTS)))
def test_mixed_line_ends_lose_no_text(text, mode):
    with small_sizes():
        found = read_bytes("a.txt", text, documents=mode)
        assert "".join(found.texts) == text.replace("\r\n", "\n")
        assert read_bytes("a.txt.gz", gzip.compress(text.encode()), documents=mode) == found
        assert "".join(read_bytes("a.txt", text, documents=mode, newlines="keep").texts) == text


def test_paragraphs_keep_their_blank_lines():
    found = read_bytes("a.txt", "a\r\nb\r\n\r\n\r\nc\n\nd", documents="paragraph", newlines="keep")
    assert found.texts == ["a\r\nb\r\n\r\n\r\n", "c\n\n", "d"]


def test_text_inside_a_record_is_left_alone():
    assert read_bytes("a.jsonl", '{"text": "\\ufeffa\\r\\nb"}\r\n').texts == ["\ufeffa\r\nb"]
    assert read_bytes("a.csv", 'id,text\r\n1," a\r\nb "\r\n').texts == [" a\r\nb "]


EDGE_BYTES = list(b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5")


@settings(max_examples=1500)
@given(
    st.lists(st.sampled_from(EDGE_BYTES), max_size=4).map(bytes) | st.text().map(str.encode),
    st.sampled_from([0, 1, 2, 3, 31, 2000, 4095, 4096]),
)
def test_the_utf8_kernel_agrees_with_python(odd, place):
    data = bytearray(b"a" * place + odd + b"a" * (4096 - place))
    is_valid = data.decode(errors="ignore").encode() == data
    assert utf8.is_utf8(np.frombuffer(data, np.uint8)) == is_valid
