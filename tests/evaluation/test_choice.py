"""A sweep ends in a choice: its rule, its sentences and its page."""

import json
import random
import re
import shlex
import shutil
from pathlib import Path

import pytest
from tokenizers import Tokenizer

import tok_train
from helpers.training import ENGLISH, ROOT, files_in, random_text, write_recipe
from tok_train.sweeping.variants import give_names, variants_of

LANGUAGES = {"en": "english", "vi": "vietnamese", "hi": "hindi"}


@pytest.fixture
def sweep(cli):
    shutil.copytree(ROOT / "corpora", "corpora")
    corpus = [
        {"name": name, "path": f"corpora/{file}.txt", "documents": "line"}
        for name, file in LANGUAGES.items()
    ]
    write_recipe(vocab_size=500, corpus=corpus)

    def run(*arguments, status=0):
        outcome = cli(
            "sweep", "recipe.yaml", "-o", "out", "--parallel", "corpora/parallel/test", *arguments
        )
        assert outcome.status == status, outcome.err
        return json.loads(outcome.out) if "--json" in arguments else outcome.out

    return run


def lines_of(language):
    return Path(f"corpora/parallel/test/{language}.txt").read_text(encoding="utf-8").splitlines()


def test_the_library_alone_confirms_the_choice(cli, sweep):
    flags = "--vary", "vocab_size=400,550,700", "--vary", "corpus.hi.weight=0.1,1,4"
    flags += "--model-size", "20k", "--hidden-size", "32", "--tolerance", "0"
    flags += "--corpus", "corpora/parallel/dev/en.txt", "--baseline", "base"
    tok_train.train("recipe.yaml", output="base")
    worst, flops = {}, {}
    for variant in sweep(*flags, "--json")["variants"]:
        tokenizer, name = (
            Tokenizer.from_file(f"{variant['output']}/tokenizer.json"),
            variant["name"],
        )
        tokens = {one: sum(map(len, tokenizer.encode_batch(lines_of(one)))) for one in LANGUAGES}
        worst[name] = max(tokens.values()) / tokens["en"]
        text = Path("corpora/parallel/dev/en.txt").read_text(encoding="utf-8")
        flops[name] = len(tokenizer.encode(text)) * (20_000 + 32 * tokenizer.get_vocab_size())
    bound = round(sorted(worst.values())[4] + 0.001, 3)
    expected = min((name for name in worst if worst[name] <= bound), key=flops.get)
    assert expected != min(flops, key=flops.get)

    flags += "--require", f"worst_language<={bound}"
    result = sweep(*flags, "--json")
    assert (result["choice"], result["tied"]) == (expected, [])
    assert set(result["ruled_out"]) == {name for name in worst if worst[name] > bound}
    assert [one["name"] for one in result["variants"] if one["unbeaten"]] == [expected]

    printed = sweep(*flags, "--html", "page.html")
    assert f"\nChoose {expected}.\n" in printed and "Against base: FLOPs" in printed
    assert "*" not in printed and all(
        f"  {name}: it misses" in printed for name in result["ruled_out"]
    )
    price = flops[expected] / min(flops.values()) - 1
    assert f"What you require costs {price:+.1%} in FLOPs" in printed
    assert cli(*shlex.split(printed.splitlines()[-1])[1:], "-o", "again").status == 0
    assert files_in("again") == files_in(re.search(r"is in (\S+)\. ", printed)[1])

    page = Path("page.html").read_text(encoding="utf-8")
    verdict = page.split('id="verdict"')[1].split("</section>")[0]
    assert f"<h2>Choose {expected}.</h2>" in verdict and page.count("<details open") == 1
    limit = float(re.search(r'<line class="limit" x1="(.*?)"', verdict)[1])
    dots = re.findall(r'<title>(vocab.*?): .*?<circle cx="(.*?)"', verdict, re.DOTALL)
    assert {name for name, x in dots if float(x) > limit + 0.1} == set(result["ruled_out"])
    assert f"recipe.yaml · tok-train {tok_train.__version__}" in page
    assert "tok-train sweep recipe.yaml -o out" in page and "never produces" not in page


def test_of_tied_variants_the_smallest_is_chosen_and_then_the_first(sweep):
    flags = "--vary", "vocab_size=700,400,690", "--vary", "name=a,b", "--json"
    result = sweep(*flags, "--tolerance", "2%")
    assert result["choice"] == "vocab_size=690, name=a" and len(result["tied"]) == 3
    assert sweep(*flags, "--tolerance", "200%")["choice"] == "vocab_size=400, name=a"
    result = sweep(*flags, "--minimize", "ids", "--require", "ids>=0.5k")
    assert (result["choice"], len(result["ruled_out"])) == ("vocab_size=690, name=a", 2)


def test_a_difference_that_could_be_chance_is_a_tie(cli):
    write_recipe(vocab_size=257)
    Path("ab").write_text("ab")
    Path("xy").write_text("xy")

    def tied(more):
        corpora = {"a": ["ab"] * 50 + ["xy"] * (50 + more)}
        vary = {"corpus": ["ab", "xy"]}
        result = tok_train.sweep("recipe.yaml", "out", vary=vary, corpora=corpora, tolerance=0)
        return result.choice, result.tied

    assert tied(10) == ("corpus=ab", ["corpus=xy"])
    assert tied(40) == ("corpus=xy", [])


def test_a_wide_interval_does_not_make_a_far_worse_variant_a_tie(cli):
    corpora = {"a": [*ENGLISH.split("\n\n"), "λέξη " * 500]}
    vary = {"vocab_size": [260, 600]}
    result = tok_train.sweep({"vocab_size": 1}, "out", corpus=[ENGLISH], vary=vary, corpora=corpora)
    difference = result.evaluation.tokenizers["vocab_size=600"].overall.token_difference
    assert difference.interval[1] > 0 > -0.1 > difference.change
    assert (result.choice, result.tied) == ("vocab_size=600", [])


def test_objects_can_be_varied(cli):
    bases = [tok_train.train({"vocab_size": size}, [ENGLISH]) for size in (260, 300)]
    write_recipe(vocab_size=400, corpus="a.txt")
    Path("a.txt").write_text(ENGLISH)
    result = tok_train.sweep("recipe.yaml", "out", vary={"base": bases}, corpora=["the end"])
    assert [one.name for one in result.variants] == ["base=given-1", "base=given-2"]
    assert result.command == "tok_train.train(recipe, corpus, set=['base=\"(given in Python)\"'])"


def test_variants_that_differ_only_in_a_seed_are_tied(sweep):
    flags = "--set", "corpus.en.sample=0.3", "--corpus", "corpora/english.txt", "--tolerance", "0"
    result = sweep(*flags, "--vary", "corpus.en.seed=1,2,3", "--json")
    assert (
        len({one["overall"]["tokens"] for one in result["evaluation"]["tokenizers"].values()}) == 3
    )
    assert (result["choice"], result["tied"]) == ("en.seed=1", ["en.seed=2", "en.seed=3"])


def test_what_train_refuses_is_ruled_out_and_the_sweep_goes_on(sweep):
    flags = "--vary", "vocab_size=9000,280", "--set", "parity.dev=corpora/parallel/dev"
    flags += "--vary", "parity.target=1,9"
    result = sweep(*flags, "--json")
    assert result["choice"] == "vocab_size=280, target=9"
    assert "parity.target" in result["ruled_out"]["vocab_size=280, target=1"]
    assert "runs out of merges" in result["ruled_out"]["vocab_size=9000, target=9"]
    assert [one["output"] for one in result["variants"]] == [*3 * [None], str(Path("out/280_9"))]
    assert sweep(*flags, "--json", "--html", "page.html") == result
    before_reading = sweep("--vary", "pre_tokenizer=whitespace,o200k", "--json")
    assert list(before_reading["ruled_out"]) == ["pre_tokenizer=whitespace"]


@pytest.mark.parametrize(
    "flags", [["vocab_size=400", "--require", "ids<=300"], ["vocab_size=9000"]]
)
def test_the_status_is_1_if_none_qualifies(sweep, flags):
    assert sweep("--vary", *flags, "--json", status=1)["choice"] is None
    assert "No variant qualifies." in sweep("--vary", *flags, "--html", "page.html", status=1)
    assert "No variant qualifies." in Path("page.html").read_text(encoding="utf-8")


def test_neither_a_baseline_nor_lost_text_wins(sweep):
    tok_train.train("recipe.yaml", output="large", set={"vocab_size": 800})
    flags = "--set", "allow=lost_text", "--vary", "normalizer=NFC,Lowercase", "--baseline", "large"
    result = sweep(*flags, "--json")
    tokens = [one["overall"]["tokens"] for one in result["evaluation"]["tokenizers"].values()]
    assert tokens[2] < tokens[1] < tokens[0] and result["choice"] == "normalizer=NFC"
    assert "does not come back" in result["ruled_out"]["normalizer=Lowercase"]


def test_markup_in_a_value_stays_text(sweep):
    sweep("--vary", "name='<script>','<img src=x>'", "--html", "page.html")
    assert not re.search("<script|<img", Path("page.html").read_text(encoding="utf-8"))


def test_the_interval_holds_the_truth_95_times_in_100():
    lines = random_text(30_000, 300).splitlines()
    tokenizers = {str(n): tok_train.train({"vocab_size": n}, lines[:500]) for n in (270, 330)}
    whole = tok_train.evaluate(tokenizers, {"all": lines}).tokenizers["330"].overall
    chance = random.Random(0)
    samples = {str(number): chance.choices(lines, k=30) for number in range(200)}
    scores = tok_train.evaluate(tokenizers, samples).tokenizers["330"].corpora.values()
    intervals = (score.token_difference.interval for score in scores)
    assert (
        180 <= sum(low <= whole.token_difference.change <= high for low, high in intervals) <= 198
    )


def test_overall_figures_follow_the_mixture(byte_tokenizer, write, eval_json):
    tokenizer = byte_tokenizer([(b"a", b"b")])
    corpus = [
        {"name": "a", "path": write("a", "ab" * 450)},
        {"name": "x", "path": write("x", "x" * 100)},
    ]

    def overall(*arguments, **keys):
        write_recipe(vocab_size=300, **{"corpus": corpus} | keys)
        results = eval_json(tokenizer, *(arguments or ["--recipe", "recipe.yaml"]))
        return results["tokenizers"][tokenizer]["overall"]["tokens"], results["corpora"]["x"][
            "share"
        ]

    assert overall() == (550, 0.1)
    assert overall(mixing={"temperature": 2}) == (625, pytest.approx(0.25))
    assert overall(corpus=[corpus[0], corpus[1] | {"share": 0.5}]) == (750, 0.5)
    assert overall("--corpus", "a", "x={path: x, weight: 9}") == (750, 0.5)


@pytest.mark.parametrize(
    ("flags", "is_seen"),
    [
        (["--corpus", "corpora/english.txt"], True),
        (["--recipe", "recipe.yaml"], True),
        (["--parallel", "corpora/parallel/dev"], True),
        (["--parallel", "corpora/parallel/test", "--corpus", "english.txt"], False),
    ],
)
def test_measuring_on_what_training_saw_gets_a_note(cli, sweep, flags, is_seen):
    Path("english.txt").write_text("Another text of that name.")
    tok_train.train("recipe.yaml", output="v1", set={"parity.dev": "corpora/parallel/dev"})
    assert ("training has seen" in cli("eval", "v1", *flags).err) == is_seen


@pytest.mark.parametrize(
    ("vary", "names"),
    [
        (
            {
                "parity": [None, {"target": 1.8, "dev": "d"}, {"target": 2, "dev": "d"}],
                "name": ["a"],
            },
            ["parity=null", "target=1.8", "target=2"],
        ),
        ({"mixing.temperature": [1], "vocab_size": [9]}, ["temperature=1, vocab_size=9"]),
        (
            {"name": ["a" * 40 + "b", "a" * 40 + "\n"]},
            ["name=…aaaaaaaaaaaab", r"name=…aaaaaaaaaaaa\n"],
        ),
    ],
)
def test_a_name_tells_what_differs(vary, names):
    variants = variants_of(vary)
    for variant in variants:
        variant.settings = variant.given
    give_names(variants)
    assert [variant.name for variant in variants] == names
