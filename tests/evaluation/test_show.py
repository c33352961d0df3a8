import re
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.toy_tokenizers import as_tokenizer, byte_level, llama_style, write_folder
from tok_train.evaluation.show import show_text
from tok_train.tokenizer.finished import FinishedTokenizer

COLOUR = r"\x1b\[[\d;]+m"


@cache
def vocabulary():
    return FinishedTokenizer(byte_level())


def test_tokens_are_text_and_not_stand_ins(cli, tmp_path):
    text = "<s> 中文\x1b[2JΩ"
    out = cli("show", write_folder(tmp_path / "toy", byte_level()), text).out
    assert str(as_tokenizer(byte_level()).encode(text).ids) in out
    assert re.search(r"1  '<s>' +special", out) and "' 中文'" in out and r"'\x1b'" in out
    assert re.search(r"'<0xA9>' +completes 'Ω'", out)
    assert "\x1b" not in out


def test_byte_fallback_is_put_together():
    assert "completes 'Ω'" in str(show_text(FinishedTokenizer(llama_style()), "Ω", coloured=False))


def test_the_coloured_line_keeps_characters_whole():
    line = str(show_text(vocabulary(), "the Ω 中文\n", coloured=True)).split("\n")[0]
    assert len(set(re.findall(COLOUR, line))) > 2
    assert re.sub(COLOUR, "", line) == r"the Ω 中文\n"


@given(st.text())
def test_nothing_that_a_terminal_would_obey_is_printed(text):
    assert str(show_text(vocabulary(), text, coloured=False)).replace("\n", "").isprintable()


@pytest.mark.parametrize("form", ["{0} {1} {2}", "[{0},{1}, {2}]", "{0}-{0} {1},{2}"])
def test_ids_are_looked_up(cli, tmp_path, form):
    ids = form.format(*vocabulary().encode("<s>Ω")).split()
    out = cli("show", write_folder(tmp_path / "toy", byte_level()), "--ids", *ids).out
    assert re.search(r"1  '<s>' +special", out) and "completes 'Ω'" in out
    assert out.endswith("decoded: '<s>Ω'\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ids", "1-999999999999"], "no token has the id"),
        (["--ids", "9-5"], "'9-5' is not an id"),
        (["--ids", "[]"], "at least one id"),
        (["1", "2"], "add --ids"),
    ],
)
def test_bad_ids(cli, tmp_path, arguments, message):
    outcome = cli("show", write_folder(tmp_path / "toy", byte_level()), *arguments)
    assert outcome.status == 2 and message in outcome.err
