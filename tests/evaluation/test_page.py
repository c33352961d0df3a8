import json
import re
from html.parser import HTMLParser

import pytest
from tokenizers import Tokenizer, models

from helpers.platforms import needs_posix
from helpers.toy_tokenizers import from_hub
from tok_train.evaluation.charts import PLOT_HEIGHT, PLOT_WIDTH, id_ranges
from tok_train.storage.reading import open_tokenizer


class Page(HTMLParser):
    """The elements of a page, and the pieces of text in each section."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.texts, self._section = [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "section":
            self._section = dict(attributes)["id"]

    def handle_data(self, data):
        if data.strip():
            self.texts.setdefault(self._section, []).append(data.strip())


@pytest.fixture
def page(cli, tmp_path):
    def render(*arguments):
        outcome = cli("eval", *arguments, "--html", "new/page.html")
        assert outcome.status == 0, outcome.err
        return Page((tmp_path / "new/page.html").read_text(encoding="utf-8"))

    return render


@needs_posix
def test_markup_in_tokens_names_and_texts_stays_text(page, byte_tokenizer, write):
    markup = ["</script>", "<img/src=x>", "<!--", "{{7*7}}", "&amp;"]
    merges = [
        (word[:at].encode(), word[at].encode()) for word in markup for at in range(1, len(word))
    ]
    name = '<u>"x.json'
    tokenizer = byte_tokenizer(merges, lambda each: each.add_tokens(["</style>"]), name)
    found = page(tokenizer, "--corpus", "<em>=" + write("a", "</style>\x00\u202e"))

    assert {"</script>", "<img/src=x>"} <= set(found.texts["longest"])
    assert {"</style>", r"\x00", r"\u202e", "<em>", name} <= set(found.texts["samples"])
    assert not {"script", "img", "u", "em", "link"} & {tag for tag, _ in found.elements}
    assert not any({"src", "href"} & set(attributes) for _, attributes in found.elements)


def test_charts_show_the_figures(page, byte_tokenizer, write):
    merges = [(b"a", b"b"), (b"ab", b"ab"), (b"x", b"y")]
    found = page(byte_tokenizer(merges), byte_tokenizer(), "--corpus", write("a", "abab"))

    bars = [attributes["width"] for tag, attributes in found.elements if tag == "rect"]
    assert float(bars[0][:-1]) == 4 * float(bars[1][:-1])
    (line,) = (attributes["points"] for tag, attributes in found.elements if tag == "polyline")
    points = [tuple(map(float, point.split(","))) for point in line.split()]
    assert [4 * (1 - y / PLOT_HEIGHT) for _, y in points] == [1, 2, 4, 4]
    assert (points[0][0], points[-1][0]) == (0, PLOT_WIDTH)
    assert "t2.json has no curve, because it has no merges." in found.texts["size"]
    assert found.texts["longest"][3:5] == ["4", "abab"]
    assert not any("never" in text or "vocab_size" in text for text in found.texts["audit"])


def test_the_cost_is_drawn_and_the_bigrams_listed(page, byte_tokenizer, write):
    merges = [(b"a", b"b"), (b"ab", b"ab"), (b"x", b"y")]
    found = page(
        *(byte_tokenizer(merges), byte_tokenizer(), "--corpus", write("a", "abab")),
        *("--model-size", "1B", "--hidden-size", "2048", "--fit", write("fit", "abababab")),
    )
    assert "t1.json: 500.264 at 258 ids" in found.texts["cost"]
    (stretch,) = (each["points"] for _, each in found.elements if each.get("class") == "highlight")
    assert [float(point.split(",")[0]) for point in stretch.split()] == [0, PLOT_WIDTH]
    assert {"bigram bits/byte", "95% interval", "t2.json"} <= set(found.texts["bigram"])


def test_every_tokenizer_has_a_colour_of_its_own(page, byte_tokenizer, write):
    found = page(*(byte_tokenizer() for _ in range(12)), "--corpus", write("a", "ab"))
    colours = dict(re.findall(r"\.(series-\d+)[^{]*\{ --colour: ([^;]+)", found.texts[None][1]))
    bars = [each["class"] for _, each in found.elements if "bar " in each.get("class", "")]
    assert len({colours[bar.removeprefix("bar ")] for bar in bars}) == 12


def test_tokens_that_share_a_character_are_shown_together(page, byte_tokenizer, write):
    found = page(byte_tokenizer([(b"a", b"b")]), "--corpus", write("a", "ab中c"))
    assert found.texts["samples"][-5:] == ["5 tokens", "ab", "中", "3", "c"]


def test_a_report_replaces_an_earlier_one_with_the_same_bytes(
    page, byte_tokenizer, write, tmp_path
):
    arguments = byte_tokenizer(), "--corpus", write("a", "".join(f"{n}\n" for n in range(999)))
    page(*arguments)
    first = (tmp_path / "new/page.html").read_bytes()
    page(*arguments)
    assert [path.read_bytes() for path in (tmp_path / "new").iterdir()] == [first]


def layout_of(reference):
    ranges = id_ranges(open_tokenizer(str(reference)))
    return [(kind, ids[0], ids[-1]) for kind, ids in ranges]


def test_layout_has_every_kind(tmp_path, write):
    tokens = ["<s>", "<r0>", "<r1>", "a", "b", "ab", "0", "aba", "<|filler_0|>", "<|filler_1|>"]
    vocab = {token: id_ for id_, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocab, [("a", "b"), ("ab", "a")]))
    tokenizer.add_special_tokens(tokens[:3])
    tokenizer.add_tokens(["0"])
    write("tokenizer.json", tokenizer.to_str())
    # The last entry is stale: it does not describe this file.
    free = {"<r0>": 1, "<r1>": 2, "<r2>": 0}
    write("manifest.json", json.dumps({"special_token_ids": free, "reserved_free": free}))
    assert layout_of(tmp_path) == [
        ("special", 0, 0),
        ("reserved", 1, 2),
        ("alphabet", 3, 4),
        ("learned", 5, 5),
        ("added", 6, 6),
        ("learned", 7, 7),
        ("filler", 8, 9),
    ]


def test_a_gap_ends_a_range(tmp_path, write):
    write("tokenizer.json", Tokenizer(models.BPE({"a": 0, "b": 5}, [])).to_str())
    assert layout_of(tmp_path) == [("alphabet", 0, 0), ("alphabet", 5, 5)]


def test_layouts_of_published_tokenizers():
    assert layout_of(from_hub("openai-community/gpt2").directory) == [
        ("alphabet", 0, 255),
        ("learned", 256, 50255),
        ("special", 50256, 50256),
    ]
    assert layout_of(from_hub("google-bert/bert-base-uncased").directory)[:4] == [
        ("special", 0, 0),
        ("reserved", 1, 99),
        ("special", 100, 103),
        ("reserved", 104, 998),
    ]
