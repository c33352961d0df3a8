"""`holdout` parts a source by its documents' text, and `each` makes a source of every match."""

import gzip
import json
import operator
import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tok_train
from helpers.corpora import small_sizes
from helpers.training import files_in, random_text, write_recipe
from tok_train.corpus import batch, long_documents
from tok_train.corpus.sources.opening import open_iterable
from tok_train.recipe.loading import load_recipe
from tok_train.recipe.source import HeldOut, Source

LINES = [f"{number} {line}\n" for number, line in enumerate(random_text(30_000, 300).splitlines())]


def sides(texts, holdout):
    """The batches of the training text, and those of the held-out text."""
    return [
        list(open_iterable(texts, kind(holdout=holdout)).batches()) for kind in (Source, HeldOut)
    ]


def texts_of(batches):
    return [text for one in batches for text in one.texts() if text]


def draw(data):
    """A document's number in [0, 1). Recipes rebuild by it, so it must never change."""

    def fold(value):
        return operator.xor(*divmod(value % 2**64 * 0x13198A2E03707345, 2**64))

    step, whole = 0x243F6A8885A308D3, len(data) // 8
    words = (int.from_bytes(data[8 * n : 8 * n + 8], "little") for n in range(whole))
    total = len(data) + sum(fold(word ^ step * n) for n, word in enumerate(words, 1))
    return fold(fold(int.from_bytes(data[8 * whole :]) ^ step) + total) % 2**53 / 2**53


def test_the_hash_never_changes():
    assert texts_of(sides(LINES, 0.25)[1]) == [one for one in LINES if draw(one.encode()) < 0.25]


@settings(max_examples=30)
@given(st.lists(st.text("ab é\n", max_size=400), min_size=1), st.floats(0.05, 0.95), st.randoms())
def test_the_two_sides_are_the_whole_and_share_no_text(texts, holdout, chance):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_documents, "PIECE_BYTES", 100)
        patch.setattr(long_documents, "REACH", 20)
        patch.setattr(long_documents, "CONTEXT_BYTES", 10)
        whole = texts_of(open_iterable(texts).batches())
        training, held_out = sides(texts, holdout)
        patch.setattr(batch, "BATCH_BYTES", 150)
        shuffled = sides(chance.sample(texts, len(texts)), holdout)[1]
    assert Counter(texts_of(training + held_out)) == Counter(whole)
    assert not {*texts_of(training)} & {*texts_of(held_out)}
    assert Counter(texts_of(shuffled)) == Counter(texts_of(held_out))
    # No piece is taken for the rest of another document.
    documents = [""]
    for one in training:
        for starts, text in zip(one.starts_document(), one.texts(), strict=True):
            documents += [""] * bool(starts)
            documents[-1] += text
    assert all(any(is_within(part, text) for text in texts) for part in documents)


def is_within(part, text):
    rest = iter(text)
    return all(character in rest for character in part)


@pytest.mark.parametrize("form", ["{}", "line {} of a form", "x" * 100 + "{:08}" + "y" * 100])
def test_similar_documents_are_drawn_fairly_and_a_larger_part_holds_a_smaller(form):
    texts = [form.format(number) for number in range(20_000)]
    small, large = (texts_of(sides(texts, holdout)[1]) for holdout in (0.01, 0.3))
    assert 150 < len(small) < 250 and 5750 < len(large) < 6250 and {*small} < {*large}


@pytest.fixture
def recipe(cli):
    Path("text").mkdir()
    Path("text/en.txt").write_text("".join(LINES[:1500]), encoding="utf-8")
    rows = "".join(json.dumps({"text": line}) + "\n" for line in LINES[1500:])
    Path("text/vi.jsonl").write_text(rows)
    corpus = [
        {"name": "en", "path": "text/en.txt", "documents": "line"},
        {"name": "vi", "path": "text/vi.jsonl"},
    ]
    return write_recipe(vocab_size=400, holdout=0.1, corpus=corpus)


def test_training_is_that_on_the_rest_however_it_is_divided(cli, recipe, monkeypatch):
    monkeypatch.setattr(batch, "BATCH_BYTES", 5000)
    training, held_out = map(texts_of, sides(LINES, 0.1))
    expected = tok_train.train({"vocab_size": 400}, training).tokenizer.to_str()
    for shard in range(3):
        tok_train.count(recipe, f"counts/{shard}.parquet", shard=f"{shard}/3")
    for keys in (
        {"threads": 1},
        {"threads": 3},
        {"corpus": LINES},
        {"corpus": {"counts": "counts"}},
    ):
        assert tok_train.train(recipe, **keys).tokenizer.to_str() == expected

    tok_train.train(recipe, output="v1")
    assert cli("rebuild", "v1").status == 0
    outcome = cli("eval", "v1", "--recipe", recipe, "--json")
    measured = json.loads(outcome.out)["corpora"].values()
    assert sum(one["bytes"] for one in measured) == len("".join(held_out).encode())
    assert not outcome.err
    audit = tok_train.audit("v1", recipe=recipe)
    assert audit.bytes == len("".join(training).encode()) and audit.covers_vocabulary
    tok_train.train(recipe, output="all", set={"holdout": None})
    assert "training has seen" in cli("eval", "all", "--recipe", recipe).err


@pytest.mark.parametrize(
    "keys",
    [
        {"superwords": {"merges": 10}},
        {"pre_tokenizer": "metaspace", "model": {"alphabet": "characters", "byte_fallback": True}},
    ],
)
@small_sizes(piece=4096, reach=256, batch=8192)
def test_one_long_file_is_held_out_piece_by_piece(tmp_path, keys):
    size = (tmp_path / "a.txt").write_bytes("".join(LINES).encode())
    recipe = {"vocab_size": 400, "holdout": 0.5, "corpus": tmp_path / "a.txt"} | keys
    trained = tok_train.train(recipe, threads=3)
    assert trained.folder.files == tok_train.train(recipe, threads=1).folder.files
    results = tok_train.evaluate({"a": trained, "b": trained}, recipe=recipe)
    (source,), (measured,) = trained.manifest["sources"], results.corpora.values()
    assert source["documents"] == 1 and source["bytes"] + measured.bytes == size
    overall = results.tokenizers["b"].overall
    assert overall.token_difference.interval == (0, 0) and not overall.round_trip_failures


def test_it_comes_before_sample_and_limit_and_the_weights_allow_for_them(recipe):
    def measure(**changes):
        changed = load_recipe(recipe, {f"corpus.en.{key}": value for key, value in changes.items()})
        trained = tok_train.train(changed)
        english = tok_train.evaluate(trained, recipe=changed).corpora["en"]
        assert english.share == pytest.approx(trained.manifest["sources"][0]["share"], abs=0.06)
        return english.bytes

    whole = measure()
    assert measure(sample=0.3) == measure(share=0.1) == measure(weight=5) == whole
    assert measure(limit=20_000) == pytest.approx(2000, abs=20)
    assert measure(holdout=0.5) > 3 * whole


def test_a_sweep_measures_it_in_the_recipes_own_mixture(cli, recipe):
    result = tok_train.sweep(recipe, "out", vary={"corpus.en.share": [0.1, 0.9]})
    folders = {one.name: one.output for one in result.variants}
    assert result.evaluation.to_dict() == tok_train.evaluate(folders, recipe=recipe).to_dict()

    result = tok_train.sweep({}, "memory", corpus=LINES, vary={"vocab_size": [300, 400]})
    assert result.evaluation.corpora["corpus"].texts == len(texts_of(sides(LINES, 0.01)[1]))
    assert result.command.endswith("set=['holdout=0.01', 'vocab_size=400'])")
    with pytest.raises(tok_train.RecipeError, match="read only once"):
        tok_train.sweep({}, "once", corpus=iter(LINES), vary={"vocab_size": [300]})


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--set", "corpus.en.documents=file"], 1, "keeps 0 documents of text/en.txt"),
        (["--set", "holdout=1"], 2, "less than 1"),
        (["--vary", "holdout=0.1,0.05"], 2, "another `holdout` holds out other text"),
        (["--vary", "corpus.en.documents=line,paragraph"], 2, "another `documents`"),
        (["--documents", "paragraph"], 2, "as training reads it"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_training(cli, recipe, flags, status, message):
    outcome = cli("sweep", recipe, "-o", "out", "--vary", "vocab_size=300", *flags)
    assert outcome.status == status and message in outcome.err and not Path("out").exists()


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("flat/*", ["de", "en", "pt.br"]),
        ("flat", ["de", "en", "pt.br"]),
        ("flat/[d]*.txt", ["de"]),
        ("deep/*", ["[x]", "hi", "vi"]),
        ("deep//*", ["[x]", "hi", "vi"]),
        ("deep/*/*.txt", ["[x]", "hi", "vi"]),
        ("deep/*/b.txt", ["vi"]),
        ("deep/**/*.txt", ["a", "a", "a", "b"]),
        (["flat/de.txt", "deep/h*"], ["de", "hi"]),
    ],
)
def test_each_makes_a_source_of_every_match(cli, path, names):
    files = "flat/de.txt flat/en.jsonl.gz flat/pt.br.txt flat/README.md "
    files += "deep/[x]/a.txt deep/hi/a.txt deep/vi/a.txt deep/vi/b.txt"
    for file in files.split():
        Path("data", file).parent.mkdir(parents=True, exist_ok=True)
        Path("data", file).write_bytes(gzip.compress(b'{"text": "ab"}') if "gz" in file else b"ab")
    recipe = write_recipe("data/r.yaml", vocab_size=257, corpus={"path": path, "each": True})
    sources = tok_train.train(recipe).manifest["sources"]
    assert [one["name"] for one in sources] == names
    assert sum(one["documents"] for one in sources) == len(names) + (
        names[-1] == "vi" and len(names) > 1
    )


def test_each_makes_no_source_of_documentation(cli):
    Path("data/about").mkdir(parents=True)
    beside = "CITATION.cff SHA256SUMS checksums.txt de.txt.md5 README_zh.txt LICENSE.txt"
    for name in f"de.txt en.txt about/README.md dataset_infos.json {beside}".split():
        Path("data", name).write_text("ab")

    def sources(path):
        recipe = {"vocab_size": 257, "corpus": {"path": path, "each": True}}
        return [one["name"] for one in tok_train.train(recipe).manifest["sources"]]

    assert sources("data/*") == ["de", "en"]
    assert sources(["data/*", "data/LICENSE.txt"]) == ["de", "en", "LICENSE"]
    recipe = write_recipe("r.yaml", vocab_size=257, corpus={"path": "data/*", "each": True})
    for corpus in ([], ["--corpus", "{path: data, each: true}"]):
        outcome = cli(recipe, *corpus, "-o", "out", "--force")
        assert outcome.err.count("leaves out documentation: 'data/CITATION.cff'") == 1
    assert (
        "has 2 sources"
        in cli("check", recipe, "--set", "corpus=[a, b]", "--set", "corpus.limit=1").err
    )


def test_each_gives_what_the_sources_written_out_give(cli):
    Path("data/text").mkdir(parents=True)
    for name in ("de", "en", "hi"):
        Path(f"data/text/{name}.txt").write_text(
            "".join(random.Random(name).sample(LINES, 99)), encoding="utf-8"
        )
    Path("data/code.txt").write_text("int main() {}\n")
    code = {"name": "code", "path": "code.txt"}
    written = [{"path": f"text/{n}.txt", "name": n, "weight": 2} for n in ("de", "en", "hi")]
    write_recipe("data/r.yaml", vocab_size=300, corpus=[*written, code])
    by_name = "--set", "corpus.hi.weight=9", "--set", "corpus.code.share=0.2"
    assert cli("data/r.yaml", "-o", "written", *by_name).status == 0
    write_recipe("data/r.yaml", vocab_size=300, corpus=[{"path": "text/*", "each": True}, code])
    assert cli("data/r.yaml", "-o", "each", *by_name, "--set", "corpus.0.weight=2").status == 0
    assert files_in("each") == files_in("written")
    assert cli("rebuild", "each", "--recipe-dir", "data").status == 0
    measured = cli("eval", "each", "--corpus", "{path: 'data/text/*', each: true}", "--json")
    assert list(json.loads(measured.out)["corpora"]) == ["de", "en", "hi"]
    for setting, message in (("path=gone/*", "matches no files"), ("name=a", "remove `name`")):
        assert message in cli("check", "data/r.yaml", "--set", f"corpus.0.{setting}").err
    assert cli("check", "data/r.yaml", "--set", "corpus.0.documents=x").err.count("\n") == 1
