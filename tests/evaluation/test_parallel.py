import re

import pytest
from tokenizers import normalizers

import tok_train


@pytest.fixture
def tokenizer(byte_tokenizer, write):
    write("same/de.txt", "\ufeffabc\r\n\r\nxyz1\r\n")  # ab|c, x|y|z|1
    write("same/en.txt", "ab\nab")
    write("same/README.md", "Not a language.")
    return byte_tokenizer([(b"a", b"b")])


@pytest.mark.parametrize("corpus", [[], ["--corpus", "same/README.md"]])
def test_tokens_are_relative_to_english(eval_json, tokenizer, corpus):
    results = eval_json(tokenizer, "--parallel", "same", *corpus)
    assert list(results["corpora"]) == (corpus[1:] or ["parallel"])
    scores = {
        "worst_to_best": 3,
        "gini": 0.25,
        "tokens": {"en": 2, "de": 6},
        "relative": {"en": 1, "de": 3},
        "round_trip_failures": {"en": 0, "de": 0},
    }
    assert results["parallel"] == {"reference": "en", "lines": 2, "tokenizers": {tokenizer: scores}}


@pytest.mark.parametrize(("name", "reference"), [("fr", "de"), ("eng_Latn", "eng_Latn")])
def test_the_reference_is_english_or_the_first(tokenizer, tmp_path, name, reference):
    (tmp_path / "same/en.txt").rename(tmp_path / f"same/{name}.txt")
    results = tok_train.evaluate(tmp_path / tokenizer, parallel=tmp_path / "same")
    assert results.parallel.reference == reference


def test_lines_in_memory_give_what_their_files_give(tokenizer, tmp_path):
    lines = {"de": iter(["abc\n", "nur hier", "xyz1"]), "en": ["ab", " ", "ab\r\n"]}
    from_files = tok_train.evaluate(tmp_path / tokenizer, parallel=tmp_path / "same")
    assert tok_train.evaluate(tmp_path / tokenizer, parallel=lines).parallel == from_files.parallel
    for wrong in ({"en": ["a"]}, {"en": "a", "de": "b"}, {"en": ["a"], "de": ["a", "b"]}, [["a"]]):
        with pytest.raises(tok_train.RecipeError):
            tok_train.evaluate(tmp_path / tokenizer, parallel=wrong)


def test_the_table_and_the_chart(cli, byte_tokenizer, tokenizer, tmp_path):
    def drop_digits(tokenizer):
        tokenizer.normalizer = normalizers.Replace("1", "")

    lossy = byte_tokenizer(edit=drop_digits)
    outcome = cli("eval", tokenizer, lossy, "--parallel", "same", "--html", "page.html")
    rows = [line.split() for line in outcome.out.splitlines()]
    assert ["en", "tokens", "2*", "+100.0%!"] in rows and ["de", "3.00*", "1.50!"] in rows
    assert ["Gini", "0.250*", "0.100!"] in rows
    assert outcome.err.count("'xyz1' returns as 'xyz'") == 1
    chart = (
        (tmp_path / "page.html").read_text("utf-8").split('id="parallel"')[1].split("</section>")[0]
    )
    heights = [float(height) for height in re.findall(r'height="(.*?)"', chart)]
    assert [height / heights[0] for height in heights] == pytest.approx([1, 3, 1, 1.5], 0.01)


@pytest.mark.parametrize(
    ("file", "text", "folder", "message"),
    [
        ("same/fr.txt", "a\nb\nc\n", "same", "not parallel: same/fr.txt has 3 lines"),
        ("same/fr.txt", "\n", "same", "same/fr.txt holds no text"),
        ("one/en.txt", "a", "one", "two or more languages"),
        ("a.txt", "a", "a.txt", "is not a folder"),
    ],
)
def test_refusals(cli, tokenizer, write, file, text, folder, message):
    write(file, text)
    outcome = cli("eval", tokenizer, "--parallel", folder)
    assert (outcome.status, outcome.out) == (2, "") and message in outcome.err.replace("\\", "/")
