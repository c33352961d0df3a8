import json
import os
import subprocess
import sys
import weakref
from pathlib import Path

import pytest

import tok_train
from helpers.platforms import KILLED
from helpers.training import files_in, random_text, write_recipe
from tok_train.counting import shared
from tok_train.evaluation import run as evaluation_run
from tok_train.training.run import Run


@pytest.fixture
def counts(cli, monkeypatch):
    """Writes a recipe, and lists the passes that count a corpus in a sweep."""
    Path("dev").mkdir()
    for seed, name in enumerate(["en.txt", "vi.txt", "test.txt", "dev/en.txt", "dev/vi.txt"]):
        Path(name).write_text(random_text(600, 60, seed % 3) + "12345 678\n" * 3, encoding="utf-8")
    corpus = [{"name": name, "path": f"{name}.txt"} for name in ("en", "vi")]
    write_recipe(vocab_size=300, corpus=corpus)
    passes, counting = [], shared.counting
    monkeypatch.setattr(
        shared, "counting", lambda *a, name: passes.append(name) or counting(*a, name=name)
    )
    return passes


def sweep(vary, **keys):
    return tok_train.sweep("recipe.yaml", "out", vary=vary, corpora={"t": "test.txt"}, **keys)


def assert_as_direct_runs(cli, result, *flags):
    for variant in result.variants:
        settings = [f"--set={key}={json.dumps(value)}" for key, value in variant.settings.items()]
        assert cli("recipe.yaml", "-o", "direct", "--force", *flags, *settings).status == 0
        assert files_in(variant.output) == files_in("direct")


def names_in(folder):
    return [path.name for path in Path(folder).iterdir()]


def inodes(result):
    return [(variant.output / "tokenizer.json").stat().st_ino for variant in result.variants]


@pytest.mark.parametrize(
    ("vary", "passes"),
    [
        ({"vocab_size": [280, 300], "digits": ["single", "threes"]}, ["words"] * 2),
        ({"corpus.0.share": [0.1, 0.9], "mixing.temperature": [1, 3]}, ["words"]),
        ({"parity": [None, {"dev": "dev"}], "model.max_token_length": [3]}, ["words"]),
        ({"superwords": [None, {"merges": 5}, {"merges": 9}]}, ["words", "superwords"]),
        ({"corpus.1.max_repeats": [1, 9]}, ["words"] * 2),
        ({"corpus.1.path": ["vi.txt", "test.txt"]}, ["words"] * 2),
    ],
)
def test_each_folder_is_that_of_a_direct_run_and_counts_are_shared(cli, counts, vary, passes):
    result = sweep(vary)
    assert counts == passes
    assert_as_direct_runs(cli, result)
    assert sorted(names_in("out")) == sorted(
        [".sweep.json", *(v.output.name for v in result.variants)]
    )


def test_from_a_count_file(cli, counts):
    tok_train.count("recipe.yaml", "c.parquet")
    write_recipe(vocab_size=300, corpus=[{"counts": "c.parquet"}, {"path": "test.txt"}])
    result = sweep({"corpus.0.name": ["en", "vi"], "corpus.0.weight": [1, 9]})
    assert len(counts) == 2
    assert_as_direct_runs(cli, result)


def test_the_json_has_the_figures_of_eval(cli, counts):
    arguments = "sweep", "recipe.yaml", "-o", "out", "--corpus", "en=en.txt"
    vary = "--vary", "vocab_size=280,3_00", "--vary", "model.max_token_length=2,null"
    result = json.loads(cli(*arguments, *vary, "--json").out)
    assert result["variants"][1] == {
        "name": "vocab_size=280, max_token_length=null",
        "output": str(Path("out/280_null")),
        "settings": {"vocab_size": 280, "model.max_token_length": None},
        "unbeaten": False,
    }
    folders = {variant["name"]: variant["output"] for variant in result["variants"]}
    assert result["evaluation"] == tok_train.evaluate(folders, {"en": "en.txt"}).to_dict()


def edit(path, old, new):
    """The size and the time of the last change stay as they were."""
    status, text = Path(path).stat(), Path(path).read_text(encoding="utf-8")
    assert old in text
    Path(path).write_text(text.replace(old, new), encoding="utf-8")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        ("vi.txt", "e", "x"),
        ("dev/vi.txt", "e", "x"),
        ("required.txt", "one", "two"),
        ("chat.jinja", "one", "two"),
        ("recipe.yaml", "20", "10"),
    ],
)
def test_nothing_stale_is_kept(cli, counts, change):
    Path("required.txt").write_text("one\n")
    Path("chat.jinja").write_text("one{% for m in messages %}{{ m.content }}</s>{% endfor %}")
    keys = json.loads(Path("recipe.yaml").read_text()) | {"parity": {"dev": "dev", "after": 20}}
    keys["special_tokens"] = ["</s>"]
    output = {"chat_template": "chat.jinja"}
    write_recipe(**keys, required_tokens=[{"file": "required.txt"}], output=output)
    first = inodes(sweep({"vocab_size": [300]}))
    assert inodes(sweep({"vocab_size": [300]})) == first and len(counts) == 1
    edit(*change)
    result = sweep({"vocab_size": [300]})
    assert len(counts) == 2
    assert_as_direct_runs(cli, result)


@pytest.mark.parametrize("name", ["tokenizer_config.json", "manifest.json", "model.safetensors"])
def test_a_touched_variant_is_replaced_only_by_force(cli, counts, name):
    sweep({"vocab_size": [280, 300]})
    with Path("out/300", name).open("a") as file:
        file.write(" ")
    before = files_in("out/280"), files_in("out/300")
    edit("vi.txt", "e", "x")
    with pytest.raises(tok_train.RecipeError, match=f"edited or added.*: {name}. Add --force"):
        sweep({"vocab_size": [280, 300]})
    assert (files_in("out/280"), files_in("out/300")) == before
    sweep({"vocab_size": [280, 300]}, force=True)
    assert files_in("out/300") != before[1]


def test_the_variants_of_another_recipe_or_key_are_kept(counts):
    sweep({"vocab_size": [300]})
    before = files_in("out/300")
    Path("other.yaml").write_text("{vocab_size: 280, corpus: vi.txt}")
    for recipe, key in (("other.yaml", "vocab_size"), ("recipe.yaml", "model.max_token_length")):
        with pytest.raises(tok_train.RecipeError, match="another recipe, or of other keys"):
            tok_train.sweep(recipe, "out", vary={key: [300]}, corpora=["a b"])
    with pytest.raises(tok_train.RecipeError, match="is an input"):
        sweep({"vocab_size": [300]}, settings=["base=out/300"], force=True)
    assert files_in("out/300") == before


def test_a_changed_base_is_noticed(cli, counts):
    write_recipe(base={"tokenizer": "base"}, corpus="vi.txt")
    for size in (260, 270):
        tok_train.train({"vocab_size": size, "corpus": "en.txt"}, output="base", force=True)
        result = sweep({"vocab_size": [300]})
        assert inodes(sweep({"vocab_size": [300]})) == inodes(result)
        assert_as_direct_runs(cli, result)
    assert len(counts) == 2


def test_a_generator_runs_once_in_each_sweep(counts):
    Path("make.py").write_text("def texts():\n    yield open('en.txt', encoding='utf-8').read()\n")
    write_recipe(corpus={"generator": "make.py:texts"})
    for runs in (1, 2):
        sweep({"vocab_size": [260, 270]})
        assert len(counts) == runs


KILLED_AFTER_THE_SECOND_FOLDER = """
import os, tok_train
from tok_train.training.run import Run
def train_and_die(run, options, train=Run.train):
    result = train(run, options)
    if run.job.output.name == "290":
        os.kill(os.getpid(), 9)
    return result
Run.train = train_and_die
tok_train.sweep("recipe.yaml", "out", vary={"vocab_size": [280, 290, 300]}, corpora=["a b"])
"""


def test_it_resumes_after_a_kill(cli, counts):
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_THE_SECOND_FOLDER])
    assert killed.returncode == KILLED
    first = Path("out/280/tokenizer.json").stat().st_ino
    result = sweep({"vocab_size": [280, 290, 300]})
    assert inodes(result)[0] == first
    assert_as_direct_runs(cli, result)
    assert sorted(names_in("out")) == [".sweep.json", "280", "290", "300"]


def test_a_warning_names_its_variants_and_outlasts_a_resume(counts):
    keys = {"vary": {"vocab_size": [300, 2000]}, "settings": ["if_short=pad"]}
    (warning,) = sweep(**keys).warnings
    assert warning.startswith("vocab_size=2000: the corpus ran out of merges")
    assert sweep(**keys).warnings == [warning]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vary", "vocab_size=300,7"], "the variant with vocab_size=7: vocab_size"),
        (["--vary", "corpus.1.path=vi.txt,gone.txt"], "gone.txt"),
        (["--vary", "vocab_sise=300"], "Did you mean `vocab_size`"),
        (["--vary", "vocab_size"], "write it like"),
        (["--vary", "corpus=*.txt,vi.txt"], "quote each token, glob or regex"),
        (["--vary", r'forbidden_tokens=["\bx"]'], "Use 'single quotes'"),
        (["--vary", "corpus.vu.weight=1,2"], "no sources are named `vu`. Choose from: en, vi"),
        (["--vary", "name=a", "--require", "idz<=300"], "Did you mean `ids`"),
        (["--vary", "name=a", "--require", "ids=300"], "write FIGURE<=NUMBER"),
        (["--vary", "name=a", "--require", "ids<=1,8"], "write FIGURE<=NUMBER"),
        (["--vary", "name=a", "--require", "worst_language<=2"], "needs --parallel"),
        (["--vary", "name=a", "--minimize", "flops_per_byte"], "needs --model-size"),
        (["--vary", "name=a", "--minimize", "bytes_per_token.test.txt"], "Minimize tokens.test"),
        (["--vary", "name=a", "--tolerance", "1"], "such as 1%"),
        (["--vary", "name=a", "--baseline", "gone.json"], "gone.json"),
        (["--vary", "vocab_size=300,3_00"], "given twice"),
        (["--vary", "digits=single", "--vary", "digits=threes"], "given twice"),
        (["--vary", "model={}", "--vary", "model.min_word_count=2"], "is a part of"),
        (["--vary", f"vocab_size={','.join(map(str, range(300, 501)))}"], "201 variants"),
        (["--vary", "vocab_size=300", "--fit", "gone.txt"], "gone.txt"),
        (["--vary", "vocab_size=300", "--model-size", "1B"], "--hidden-size"),
        (["--vary", "digits=single,threes", "--set", "corpus=-"], "only once"),
        (["--vary", "name=a,mine"], "no sweep wrote it"),
    ],
)
def test_everything_is_checked_before_any_training(cli, counts, monkeypatch, arguments, message):
    monkeypatch.delattr(Run, "train")
    Path("out/mine").mkdir(parents=True)
    Path("out/mine/notes.txt").write_text("mine")
    outcome = cli("sweep", "recipe.yaml", "-o", "out", "--corpus", "test.txt", *arguments)
    assert (outcome.status, outcome.out) == (2, "") and message in outcome.err
    assert names_in("out") == ["mine"]


def test_any_value_gives_a_plain_folder_name(counts):
    result = sweep({"name": ["../up", "/", "a_b", "a b", "é" * 300]})
    assert {variant.output.resolve().parent for variant in result.variants} == {Path.cwd() / "out"}
    assert len(names_in("out")) == 6


def test_a_value_is_read_as_set_reads_it(cli, counts):
    vary = "--vary", "corpus.1.name=no,1.10", "--vary", "added_tokens=[007]"
    printed = cli("sweep", "recipe.yaml", "-o", "out", "--corpus", "test.txt", *vary, "--json")
    first, second = json.loads(printed.out)["variants"]
    assert first["settings"] == {"corpus.1.name": "no", "added_tokens": ["007"]}
    assert first["output"].startswith(str(Path("out/no_"))) and second["name"] == "name=1.10"
    cli("recipe.yaml", "-o", "direct", "--set=corpus.1.name=no", "--set=added_tokens=[007]")
    assert files_in(first["output"]) == files_in("direct")


def test_a_value_from_python_keeps_every_character(counts):
    tokens = ["a\x85b", "c\x7f", "d\u2028 e", "🙂"]
    vary = {"special_tokens": [tokens], "forbidden_tokens": [[r"\bx"]]}
    (variant,) = sweep(vary).variants
    manifest = json.loads((variant.output / "manifest.json").read_bytes())
    assert list(manifest["special_token_ids"]) == tokens


def test_no_variant_trains_on_the_files_of_another(counts):
    write_recipe(corpus={"path": "dev", "format": "text"})
    vary = {"vocab_size": [260, 270]}
    variants = tok_train.sweep("recipe.yaml", "dev/out", vary=vary, corpora=["a b"]).variants
    manifests = (json.loads((one.output / "manifest.json").read_bytes()) for one in variants)
    first, second = (manifest["sources"][0]["digest"] for manifest in manifests)
    assert first == second


def test_a_corpus_that_grows_between_variants_stops_the_sweep(counts, monkeypatch):
    write_recipe(corpus={"path": "dev", "format": "text"})
    train = Run.train

    def train_and_add_text(run, options):
        result = train(run, options)
        Path("dev/more.txt").write_text("more text", encoding="utf-8")
        return result

    monkeypatch.setattr(Run, "train", train_and_add_text)
    with pytest.raises(tok_train.TokTrainError, match="changed since the sweep began"):
        tok_train.sweep("recipe.yaml", "out", vary={"vocab_size": [260, 270]}, corpora=["a b"])


def test_one_variant_is_in_memory_at_a_time_and_no_figure_shows_it(counts, monkeypatch):
    alive, most, compare = weakref.WeakSet(), [], evaluation_run.compare

    def watch(measurements, *arguments, **keywords):
        alive.update(each.tokenizer for each in measurements)
        most.append(len(alive))
        return compare(measurements, *arguments, **keywords)

    monkeypatch.setattr(evaluation_run, "compare", watch)
    keys = {"fit": "vi.txt", "documents": "line", "parallel": "dev"}
    keys |= {"model_size": "20k", "hidden_size": 32}
    result = sweep({"vocab_size": [280, 290, 300]}, html="apart.html", **keys)
    assert set(most) == {1}
    folders = {variant.name: variant.output for variant in result.variants}
    together = tok_train.evaluate(folders, {"t": "test.txt"}, html="together.html", **keys)
    assert result.evaluation.to_dict() == together.to_dict()
    assert together.tokenizers["vocab_size=300"].overall.bigram_difference.interval
    apart, whole = (Path(f"{name}.html").read_text("utf-8") for name in ("apart", "together"))
    assert apart.split('id="size"')[1].split("<footer")[0] in whole


def test_held_out_text_is_the_same_for_every_variant(counts):
    class Growing:
        texts = ()

        def __iter__(self):
            self.texts += ("a b",)
            return iter(self.texts)

    arguments = {"recipe": "recipe.yaml", "output": "out", "vary": {"vocab_size": [260, 270]}}
    for corpora in (iter(["a b"]), Growing()):
        scores = tok_train.sweep(**arguments, corpora=corpora).evaluation.tokenizers
        assert [one.overall.tokens for one in scores.values()] == [3, 3]


def test_training_text_from_python_and_sources_by_name(counts):
    texts = {
        name: Path(f"{name}.txt").read_text(encoding="utf-8").split(".") for name in ("en", "vi")
    }
    keys = {"vary": {"vocab_size": [280, 300]}, "corpora": ["a b"]}
    for corpus in (texts["en"], iter(texts["en"])):
        result = tok_train.sweep({}, "memory", corpus=corpus, **keys)
        direct = tok_train.train({"vocab_size": 300}, texts["en"])
        assert files_in(result.variants[1].output) == direct.folder.files
    assert result.command.startswith("tok_train.train(recipe, corpus, set=['vocab_size=")

    result = sweep({"corpus.vi.share": [0.1, 0.9]}, settings={"corpus.en.max_repeats": 9})
    assert [one.name for one in result.variants] == ["vi.share=0.1", "vi.share=0.9"]
    manifest = json.loads((result.variants[1].output / "manifest.json").read_bytes())
    assert [one["share"] for one in manifest["sources"]] == [0.1, 0.9]
    assert manifest["recipe"]["corpus"][0]["max_repeats"] == 9
