import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, normalizers

import tok_train
from helpers.platforms import needs_posix
from helpers.toy_tokenizers import byte_level, mixed_texts
from tok_train.corpus import batch
from tok_train.corpus.sources.opening import open_iterable
from tok_train.evaluation import token_documents
from tok_train.evaluation.audit.detectors import _DESCRIPTIONS, _FROM_LONG_DOCUMENTS
from tok_train.evaluation.audit.secrets import SecretFinder
from tok_train.evaluation.comparison import Measurement, compare
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.folder import TokenizerFolder

KEY = "sk-proj-Xq7vTzKwp93RfgHJkd2NcWyuBe81oPs"


def spelling(*words):
    """Merges that build each word from left to right."""
    data = [word.encode() for word in words]
    return list(dict.fromkeys((w[:at], w[at : at + 1]) for w in data for at in range(1, len(w))))


def texts_by_kind(result):
    return {each.kind: [token.text for token in each.tokens] for each in result.findings}


def test_a_planted_key_and_spam_are_found_and_the_advice_removes_them(cli, write):
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshr", k=5)) for _ in range(400)]
    for number in range(40):
        write(f"web/{number}.txt", " ".join(chance.choices(words, k=400)))
    write("web/spam.txt", f"token = {KEY} buy wondrpharmz\n" * 400)

    tok_train.train({"vocab_size": 600, "corpus": "web"}, output="plain")
    outcome = cli("audit", "plain", "--corpus", "web", "--json", "--strict")
    secrets, few = json.loads(outcome.out)["findings"][:2]
    assert (outcome.status, secrets["kind"], few["kind"]) == (1, "secrets", "few_documents")
    tokenizer = Tokenizer.from_file("plain/tokenizer.json")
    parts = [tokenizer.decode([token["id"]]) for token in secrets["tokens"]]
    assert "HJkd" in parts and all(part.strip() in KEY for part in parts)
    spam = few["tokens"][0]
    assert (spam["text"], spam["count"]) == (" wondrpharmz", 400)
    assert spam["place"] == "web/spam.txt, document 1"
    shown = cli("audit", "plain", "--corpus", "web")
    assert (
        shown.status == 1 and "token = sk-p*** buy" in shown.out and "max_repeats: 4" in shown.out
    )

    source = {"path": "web", "max_repeats": 4}
    tok_train.train({"vocab_size": 600, "corpus": source}, output="capped")
    assert cli("audit", "capped", "--corpus", "web", "--strict").status == 0


def test_a_key_that_many_documents_hold_is_found(byte_tokenizer, tmp_path):
    tokenizer = tmp_path / byte_tokenizer(spelling("Kwp", "Rfg", "proj"))
    copies = [f"{number}={KEY}" for number in range(20)]
    # A word of the key that other text uses too gives nothing away.
    texts = [copies[0], "proj", *copies]
    assert texts_by_kind(tok_train.audit(tokenizer, texts))["secrets"] == ["***", "***"]


@pytest.mark.parametrize(
    ("secret", "status"),
    [("AKIA" + "QWZXJVKPLMNBHGFD", 1), (KEY, 1), ("quxzy.vokj@wibzo.example.org", 0)],
)
@pytest.mark.parametrize("has_it", [True, False])
def test_no_output_shows_a_secret_or_its_parts(cli, byte_tokenizer, write, secret, status, has_it):
    words = re.findall(r" ?[A-Za-z]{2,}", f" {secret}")
    tokenizer = byte_tokenizer(spelling(*words, "spam"))
    lower = byte_tokenizer(edit=lambda one: setattr(one, "normalizer", normalizers.Lowercase()))
    write("c.txt", "a\n" * 20 + f"spam {secret} spam " * 12 if has_it else "a\n" * 20)
    corpus = "--corpus", "c.txt", "--documents", "line"
    audits = [cli("audit", tokenizer, *corpus, *flags) for flags in ([], ["--json"])]
    compared = cli("eval", tokenizer, lower, *corpus, "--html", "page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    shown = "".join(one.out + one.err for one in (*audits, compared))
    shown = (shown + page + re.sub("<[^>]*>", "", page)).lower()
    if has_it or len(words) == 1:
        assert [one.status for one in audits] == [status] * 2
        assert not [at for at in range(1, 9) if secret[at : at + 5].lower() in shown]
        assert words[0].strip() in cli("show", tokenizer, "--ids", "256-275").out
    else:
        assert [one.status for one in audits] == [0, 0]


def test_other_text_gives_no_advice_on_the_recipe():
    texts = ["often"] * 20
    trained = tok_train.train({"vocab_size": 260}, texts)
    assert tok_train.audit(trained, texts).covers_vocabulary
    part = tok_train.audit(trained, texts[:2])
    (rare,) = (one for one in part.findings if one.kind == "rare")
    assert not part.covers_vocabulary and not rare.keys and "--recipe" in rare.advice


@pytest.mark.parametrize(
    "byte_level", [[], [{"type": "ByteLevel", "use_regex": False, "add_prefix_space": False}]]
)
@pytest.mark.parametrize(
    "affix", [{"end_of_word_suffix": "</w>"}, {"continuing_subword_prefix": "##"}]
)
def test_words_that_only_an_affix_separates_are_not_joined(affix, byte_level):
    line = "callers may quote log 318 of 21st september or 0700 123 456 when phoning us\n"
    steps = ["WhitespaceSplit", {"type": "Digits", "individual_digits": True}, *byte_level]
    recipe = {"vocab_size": 2000, "if_short": "shrink", "pre_tokenizer": steps, "model": affix}
    texts = [line * 12, "write to jo@example.com\n" * 12, *"a" * 20]
    trained = tok_train.train(recipe | {"allow": ["lost_text"]}, texts)
    result = tok_train.audit(trained, texts)
    assert texts_by_kind(result)["secrets"][0] == "jo@***"
    tokens = [trained.tokenizer.id_to_token(token.id) for token in result.findings[0].tokens]
    assert all(re.sub("##|</w>", "", token) in "jo@example.com" for token in tokens)
    contexts = {token.text: token.context for token in result.findings[1].tokens}
    assert "of 2 1 st september or 0 7" in contexts["september"]


def test_a_language_in_one_file_needs_documents_and_not_a_cap(byte_tokenizer, write, tmp_path):
    tokenizer = tmp_path / byte_tokenizer(spelling("often", "tiếng"))
    corpora = {"en": ["often"] * 20, "vi": tmp_path / write("vi.txt", "tiếng\n" * 10)}
    finding = tok_train.audit(tokenizer, corpora).findings[0]
    assert (finding.kind, finding.keys) == ("few_documents", ["documents"])
    assert "max_repeats" not in finding.advice
    corpora["vi"] = {"path": corpora["vi"], "documents": "line"}
    assert not tok_train.audit(tokenizer, corpora).warnings


def test_each_kind(byte_tokenizer, tmp_path):
    merges = spelling("often", "rare", "never", "10", "12", "ж")
    merges.append((b" ", b"\xd0"))
    merges += [(b"-" * size, b"-" * size) for size in (1, 2, 4, 8, 16)]
    texts = [*["often\n10\n12\nж\n" + "-" * 32] * 20, "rare"]
    result = tok_train.audit(tmp_path / byte_tokenizer(merges), texts)
    found = texts_by_kind(result)
    assert found.pop("missing_numbers") == ["11", *map(str, range(13, 100))]
    assert set(found.pop("steps")) == {
        "of",
        "oft",
        "ofte",
        "ra",
        "rar",
        *("-" * n for n in (2, 4, 8, 16)),
    }
    assert found == {
        "unused": ["never", "neve", "nev", "ne", r" \xd0"],
        "rare": ["rare"],
        "long_runs": ["-" * 32],
        "partial_characters": [r" \xd0"],
    }
    sizes = {name: share.tokens for name, share in result.scripts.items()}
    assert sizes == {"Latin": 11, "symbols": 5, "digits": 2, "Cyrillic": 1, "partial characters": 1}
    assert result.scripts["Cyrillic"].corpus_share == 20 / 101
    assert not result.covers_vocabulary
    assert result.warnings == ["88 tokens missing among the numbers up to 999."]


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("missing_numbers", {"required_tokens": [{"numbers": [0, 999]}]}),
        ("missing_numbers", {"digits": "single"}),
        ("long_runs", {"model": {"max_token_length": 16}}),
        ("partial_characters", {"model": {"whole_characters": True}}),
        ("secrets", {"forbidden_tokens": ["AKIA"]}),
    ],
)
def test_the_advice_removes_the_finding(kind, keys):
    texts = [*mixed_texts(0, 30), *["=" * 40, "AKIAAABBAABB"] * 3]
    recipe = {"vocab_size": 2000, "if_short": "shrink", "allow": ["secrets"]}
    assert kind in texts_by_kind(tok_train.audit(tok_train.train(recipe, texts), texts))
    fixed = tok_train.train(recipe | keys, texts)
    assert kind not in texts_by_kind(tok_train.audit(fixed, texts))


def test_filling_the_gaps_among_numbers_brings_no_other_warning(byte_tokenizer, tmp_path):
    tokenizer = tmp_path / byte_tokenizer(spelling(*map(str, range(10, 100))))
    assert not tok_train.audit(tokenizer, ["42\n" * 10, *"a" * 20]).warnings


def test_every_key_that_is_advised_exists():
    schema = json.dumps(tok_train.Recipe.model_json_schema())
    for description in [*_DESCRIPTIONS.values(), _FROM_LONG_DOCUMENTS]:
        for key in description.keys:
            assert f'"{key.rpartition(".")[2]}":' in schema and f"`{key}" in description.advice


def test_a_step_that_one_document_stops_at_is_not_from_that_document(byte_tokenizer, tmp_path):
    tokenizer = tmp_path / byte_tokenizer(spelling("often", "spam"))
    result = tok_train.audit(tokenizer, {"a": ["often"] * 20, "b": ["", "oft\nspam\n" * 10]})
    assert texts_by_kind(result)["few_documents"] == ["spam"]
    assert result.findings[0].tokens[0].place == "b, document 2"


def test_one_large_file_stands_for_many_documents(byte_tokenizer, write, tmp_path):
    tokenizer = tmp_path / byte_tokenizer(spelling("ab", "xy"))
    write("a.txt", "xy\n" * 10 + "ab\n" * (10 * token_documents.PASSAGE_TOKENS))
    assert texts_by_kind(tok_train.audit(tokenizer, tmp_path / "a.txt")) == {
        "few_documents": ["xy"]
    }
    small = tok_train.audit(tokenizer, ["ab\nxy\n" * 10])
    assert not small.findings and "1 document, too few" in small.warnings[0]


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 3))
def test_documents_equal_those_of_the_library(seed, threads):
    folder = TokenizerFolder("toy", {"tokenizer.json": json.dumps(byte_level()).encode()})
    texts, measurement = mixed_texts(seed, 12), Measurement(folder, follows_documents=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batch, "BATCH_BYTES", 300)
        compare([measurement], {"a": open_iterable(texts)}, Reporter(), threads)
    expected = {}
    for number, text in enumerate(texts, 1):
        for id_ in set(folder.tokenizer.encode(text)):
            expected.setdefault(id_, []).append(number)
    found = measurement.documents
    assert {id_: (found.places[id_].document, len(keys)) for id_, keys in found.keys.items()} == {
        id_: (numbers[0], min(len(numbers), 3)) for id_, numbers in expected.items()
    }


@pytest.mark.parametrize(
    ("text", "is_secret"),
    [
        ("jo.doe+x@mail.example.org", True),
        ("10.0.12.7", True),
        ("AKIAQWZXJKVB", True),
        ("sk-proj-Xq7v", True),
        ("6f1e22aa-0000-4000-8000-00aa00bb00cc", True),
        ("sk-learning", False),
        ("wJalrXUtnFQZKvb", True),
        ("3f9a0c1e7b52d4", True),
        ("internationalization", False),
        ("getElementsByName", False),
        ("0x00000000ffffffff", False),
        ("1.2.3.4.5", False),
        ("@property", False),
    ],
)
def test_what_looks_like_a_secret(text, is_secret):
    finder = SecretFinder(json.__doc__.split() * 20)
    assert any(finder.find(text)) == is_secret


@needs_posix
def test_text_cannot_steer_the_terminal(cli, byte_tokenizer, write):
    write("\x1b[1m.txt", "a\n" * 20 + "\x1b[2J" + "spam\u202e" * 10)
    tokenizer = byte_tokenizer(spelling("spam", "\x1b\x07"))
    out = cli("audit", tokenizer, "--corpus", "*.txt", "--documents", "line").out
    assert r"\x1b[1m.txt, document 21: '\x1b[2Jspam\u202e" in out
    assert out.replace("\n", "").isprintable()
