"""Parity-aware training against its naive statement, and against `tokenizers`."""

import json
import random
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import tok_train
from helpers import naive, naive_parity
from helpers.naive_parity import Language
from helpers.training import (
    ENGLISH,
    VIETNAMESE,
    merges_of,
    model_of,
    read_json,
    train,
    write_recipe,
)
from tok_train import RecipeError
from tok_train.counting.words import Words
from tok_train.merging import indexing, intake
from tok_train.merging.cells import byte_values
from tok_train.merging.rules import Rules
from tok_train.runtime.budget import TooLarge

WORDS = {"pre_tokenizer": "WhitespaceSplit", "model": {"alphabet": "characters"}}
WORDS["allow"] = ["lost_text", "missed_target"]


def text_of(words):
    return "".join(f"{word} " * times for word, times in words.items())


def spelled(words):
    return {tuple(letter.encode() for letter in word): times for word, times in words.items()}


def write_dev(folder, **texts):
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / f"{name}.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return str(folder)


def trained(folder, languages, count, other=None, model=None, **parity):
    """The merges for languages of word counts, with a dev set if the first has one."""
    corpus = [{"name": f"l{n}", "texts": [text_of(one.words)]} for n, one in enumerate(languages)]
    if languages[0].dev:
        dev = {f"l{n}": text_of(one.dev) for n, one in enumerate(languages)}
        parity["dev"] = write_dev(folder, **dev)
    else:
        corpus = [one | {"ratio": it.ratio} for one, it in zip(corpus, languages, strict=True)]
    if other:
        corpus.insert(1, {"texts": [text_of(other)]})
    letters = {*"".join(source["texts"][0] for source in corpus)} - {" "}
    keys = WORDS | {"model": WORDS["model"] | (model or {})}
    return merges_of(train(corpus, len(letters) + count, parity=parity, **keys)), sorted(letters)


word_counts = st.dictionaries(
    st.text("aabbcé", min_size=1, max_size=7), st.integers(1, 4), min_size=1, max_size=6
)
some_languages = st.one_of(
    st.lists(st.builds(Language, word_counts, word_counts), min_size=2, max_size=4),
    st.lists(
        st.builds(Language, word_counts, st.none(), st.sampled_from([1.0, 1.5, 0.7])),
        min_size=2,
        max_size=4,
    ),
)
parity_keys = st.fixed_dictionaries(
    {
        "after": st.sampled_from([0, 0, 2, 5]),
        "window": st.sampled_from([0, 1, 4, 100]),
        "alpha": st.sampled_from([1, 1.5, 2]),
    }
)


some_limits = st.sampled_from([(1, None), (1, None), (3, None), (1, 3)])
# The pairs that a ranking keeps, and the cells of a segment. Low ones imitate a large corpus.
some_sizes = st.sampled_from([(20_000, 2**28), (1, 2**28), (4, 12), (2, 3)])


def check_against(naive_learn, folder, languages, other, limits, sizes, keys, naive_keys):
    (least, longest), (kept, segment) = limits, sizes
    model = {"min_frequency": least, "max_token_length": longest}
    with (
        mock.patch.multiple(indexing, _FEWEST_KEPT=kept, _KEPT_PER_MERGE=0, _LEAST_SPARE=0),
        mock.patch.multiple(intake, _CELLS_PER_SEGMENT=segment, _PART_BYTES=4),
    ):
        ours, letters = trained(folder, languages, 25, other, model, **keys)
    expected = naive_learn(
        [Language(spelled(w), dev and spelled(dev), ratio) for w, dev, ratio in languages],
        spelled(other or {}),
        [letter.encode() for letter in letters],
        25,
        Rules(min_frequency=least, max_length=longest, characters=True),
        **naive_keys,
    )
    assert ours == [(left.decode(), right.decode()) for left, right in expected]


@settings(max_examples=60)
@given(some_languages, st.none() | word_counts, some_limits, some_sizes, parity_keys)
def test_parity_equals_naive(tmp_path_factory, languages, other, limits, sizes, keys):
    folder = tmp_path_factory.mktemp("dev")
    other = other if keys["after"] else None  # Nothing would be learned from it.
    check_against(naive_parity.learn, folder, languages, other, limits, sizes, keys, keys)


@settings(max_examples=50)
@given(
    st.lists(st.builds(Language, word_counts, word_counts), min_size=2, max_size=4),
    st.none() | word_counts,
    some_limits,
    some_sizes,
    st.sampled_from([1, 1.25, 2]),
    st.integers(0, 1),
)
def test_a_target_equals_naive(tmp_path_factory, languages, other, limits, sizes, target, number):
    keys = ({"target": target, "reference": one} for one in (f"l{number}", number))
    folder = tmp_path_factory.mktemp("dev")
    check_against(naive_parity.learn_to_target, folder, languages, other, limits, sizes, *keys)


def has_tie(languages, merges):
    """Whether some language's best pair, or the best of all, ties before any of these merges."""
    texts = [{tuple(word): n for word, n in one.words.items()} for one in languages]
    for merge in merges:
        counts = [Counter() for _ in texts]
        for words, pairs in zip(texts, counts, strict=True):
            for word, times in words.items():
                for pair in pairwise(word):
                    pairs[pair] += times
        for pairs in [*counts, sum(counts, Counter())]:
            (_, best), (_, second) = pairs.most_common(2)
            if best == second == pairs[merge]:
                return True
        texts = [{naive.merged(word, merge): n for word, n in words.items()} for words in texts]
    return False


@pytest.mark.skipif(not hasattr(trainers, "ParityBpeTrainer"), reason="needs tokenizers 0.23")
@pytest.mark.parametrize("by_dev", [True, False])
@pytest.mark.parametrize(("after", "window", "alpha"), [(0, 0, 2), (6, 100, 2), (3, 5, 1.2)])
def test_parity_equals_tokenizers_without_ties(tmp_path, by_dev, after, window, alpha):
    rng, count = random.Random(after), 24

    def words(letters, longest, most):
        return {
            "".join(rng.choices(letters, k=rng.randint(2, longest))): rng.randint(1, most)
            for _ in range(70)
        }

    for _ in range(10):
        languages = [
            Language(words(letters, size, 600), words(letters, size, 5) if by_dev else None, ratio)
            for letters, size, ratio in [("abcd", 6, 1.0), ("cdef", 7, 1.1), ("afgh", 8, 1.25)]
        ]
        ours, _ = trained(tmp_path, languages, count, after=after, window=window, alpha=alpha)
        if not has_tie(languages, ours):
            break
    else:
        pytest.fail("every corpus had a tie")

    theirs = Tokenizer(models.BPE())
    theirs.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    variant = {"variant": "window", "window_size": window, "alpha": alpha} if window else {}
    trainer = trainers.ParityBpeTrainer(
        num_merges=count, global_merges=after, show_progress=False, **variant
    )
    guide = (
        {"dev_iterators": [[text_of(one.dev)] for one in languages]}
        if by_dev
        else {"ratio": [one.ratio for one in languages]}
    )
    trainer.train_from_iterator(theirs, [[text_of(one.words)] for one in languages], **guide)
    assert ours == merges_of(theirs)
    assert ours != trained(tmp_path, languages, count, after=count)[0]


@pytest.fixture
def recipe(tmp_path):
    """Much English and a little Vietnamese, in files."""
    (tmp_path / "en.txt").write_text(ENGLISH, encoding="utf-8")
    (tmp_path / "vi.txt").write_text(VIETNAMESE, encoding="utf-8")
    dev = write_dev(
        tmp_path / "dev",
        en="The people are in the house.\nThank you.\n",
        vi="Những người đang ở trong nhà.\nCảm ơn bạn.\n",
        de="A file that no source is named after is not read.",
    )
    corpus = [
        {"name": "en", "path": str(tmp_path / "en.txt"), "weight": 50},
        {"name": "vi", "path": str(tmp_path / "vi.txt")},
    ]
    return {"vocab_size": 400, "corpus": corpus, "parity": {"after": 20, "dev": dev}}


def test_the_language_that_is_worst_off_gains(recipe):
    fair = tok_train.train(recipe, quiet=True)
    plain = tok_train.train(recipe | {"parity": None}, quiet=True)
    assert len(fair.tokenizer.encode(VIETNAMESE)) < 0.8 * len(plain.tokenizer.encode(VIETNAMESE))
    assert merges_of(fair)[:20] == merges_of(plain)[:20]
    assert fair.tokenizer.get_vocab_size() == 400
    assert sum(fair.manifest["parity"]["merges"].values()) == 400 - 256 - 20
    assert not fair.warnings
    tokens = 50 * len(fair.tokenizer.encode(ENGLISH)) + len(fair.tokenizer.encode(VIETNAMESE))
    size = 50 * len(ENGLISH.encode()) + len(VIETNAMESE.encode())
    assert fair.manifest["bytes_per_token"] == round(size / tokens, 3)


def test_a_target_is_met_and_reported_as_eval_measures_it(recipe, cli, tmp_path):
    (tmp_path / "dev/de.txt").unlink()
    recipe["corpus"].reverse()  # English is the reference, although it does not come first.
    write_recipe(**recipe | {"parity": None})
    assert cli("recipe.yaml", "-o", "plain").status == 0
    write_recipe(**recipe | {"parity": {"dev": "dev", "target": 2.25}})
    done = cli("recipe.yaml", "-o", "out")
    measured = json.loads(cli("eval", "plain", "out", "--parallel", "dev", "--json").out)[
        "parallel"
    ]
    plain, ours = (one["tokens"] for one in measured["tokenizers"].values())
    relative, parity = ours["vi"] / ours["en"], read_json(tmp_path / "out/manifest.json")["parity"]
    assert relative <= 2.25 < plain["vi"] / plain["en"]
    assert parity["reference"] == measured["reference"] == "en"
    assert parity["relative"] == {"vi": round(relative, 4), "en": 1}
    assert parity["exhausted"] == []
    assert parity["merges"]["en"] == 0 < parity["merges"]["vi"] < 400 - 256
    assert re.search(rf"^vi +{parity['merges']['vi']} +{relative:.2f}$", done.out, re.MULTILINE)
    assert "making en worse" in done.err
    assert "warning" not in done.err


def test_a_missed_target_is_refused_unless_it_is_allowed(recipe, tmp_path):
    (tmp_path / "vi.txt").write_text("Cảm ơn", encoding="utf-8")
    recipe["parity"] = {"dev": recipe["parity"]["dev"], "target": 1.1}
    with pytest.raises(tok_train.TokTrainError, match=r"allow: \[missed_target\]"):
        tok_train.train(recipe, quiet=True)
    result = tok_train.train(recipe | {"allow": ["missed_target"]}, quiet=True)
    assert tok_train.verify(result).ok
    assert result.manifest["parity"]["exhausted"] == ["vi"]
    assert result.tokenizer.get_vocab_size() == 400
    ran_out, missed = result.warnings
    assert ran_out.startswith("vi ran out of pairs")
    assert f"vi {result.manifest['parity']['relative']['vi']:.2f}" in missed


@pytest.mark.parametrize("window", [0, 10])
def test_a_note_says_when_the_window_held_a_language_back(recipe, capsys, window):
    recipe["parity"] |= {"window": window, "alpha": 1}
    tok_train.train(recipe)
    assert ("the window held back vi" in capsys.readouterr().err) == bool(window)


def test_the_advised_min_word_count_allows_for_the_dev_set():
    corpus = {b"word%05d" % number: 1 + number // 100 for number in range(3000)}
    dev = Words.of({b"held%05d" % number: 1 for number in range(3000)})

    def refusal(least, memory):
        words = Words.of({word: count for word, count in corpus.items() if count >= least})
        try:
            intake.take_in([[words], [dev]], byte_values, memory, 300, threads=1, ranked=1)
        except TooLarge as excess:
            return excess

    memory = int(0.95 * refusal(1, 0).needed)
    assert refusal(refusal(1, memory).fitting_count(memory), memory) is None
    # This leaves no room for any word beside the dev set.
    assert refusal(1, 0).fitting_count(refusal(99, 0).needed) is None


@pytest.mark.parametrize("keys", [{}, {"after": 0, "target": 1.5}])
def test_threads_give_the_same_model(recipe, keys):
    recipe["parity"] |= keys
    recipe["allow"] = ["missed_target"]
    expected = model_of(tok_train.train(recipe, threads=1, quiet=True))
    lowered = {"_CELLS_PER_THREAD": 1, "_PART_BYTES": 50, "usable_cores": lambda: 8}
    with mock.patch.multiple(intake, **lowered):
        assert model_of(tok_train.train(recipe, threads=5, quiet=True)) == expected


@pytest.mark.parametrize("by_dev", [True, False])
def test_count_files_give_the_same_model(recipe, tmp_path, by_dev):
    if not by_dev:
        recipe["parity"] = {}
        recipe["corpus"][0]["ratio"], recipe["corpus"][1]["ratio"] = 1, 1.3
    saved = str(tmp_path / "counts.parquet")
    tok_train.count(recipe, output=saved, quiet=True)
    from_counts = tok_train.train(recipe | {"corpus": {"counts": saved}}, quiet=True)
    assert model_of(from_counts) == model_of(tok_train.train(recipe, quiet=True))


def test_with_whole_characters_and_superwords(recipe, cli, tmp_path):
    recipe["model"] = {"whole_characters": True}
    first_pass = merges_of(tok_train.train(recipe, quiet=True))
    recipe["parity"]["dev"] = "dev"
    write_recipe(**recipe | {"vocab_size": 420, "superwords": {"merges": 20}})
    assert cli("recipe.yaml", "-o", "out").status == 0
    merges = read_json(tmp_path / "out/tokenizer.json")["model"]["merges"]
    assert [tuple(pair) for pair in merges[:-20]] == first_pass
    assert cli("verify", "out").status == 0
    report = json.loads(cli("eval", "out", "--corpus", "vi.txt", "--json").out)
    assert [one["mixed_character_tokens"] for one in report["tokenizers"].values()] == [0]


def test_with_required_and_forbidden_tokens(recipe):
    assert "ng" in tok_train.train(recipe, quiet=True).tokenizer.get_vocab()
    keys = {"required_tokens": [" zebra"], "forbidden_tokens": ["ng"]}
    tokenizer = tok_train.train(recipe | keys, quiet=True).tokenizer
    assert len(tokenizer.encode(" zebra")) == 1
    assert not any("ng" in token for token in tokenizer.get_vocab())
    assert tokenizer.get_vocab_size() == 400


def test_affixes_count_in_the_dev_set_too(tmp_path):
    """If the dev words lacked their marks, no merge would shorten them, and `cd` came second."""
    words = [{"ab": 5, "cd": 1}, {"ef": 5, "gh": 1}]
    corpus = [{"name": f"l{n}", "texts": [text_of(one)]} for n, one in enumerate(words)]
    dev = write_dev(tmp_path, l0="ab ab ab", l1="ef gh")
    model = WORDS["model"] | {"end_of_word_suffix": "</w>"}
    result = train(corpus, parity={"dev": dev}, **WORDS | {"model": model})
    assert merges_of(result) == [("a", "b</w>"), ("e", "f</w>"), ("c", "d</w>"), ("g", "h</w>")]


def test_the_way_a_dev_file_is_saved_changes_nothing(recipe, tmp_path):
    expected = model_of(tok_train.train(recipe, quiet=True))
    write_dev(tmp_path / "dev", en="\ufeffThe people are in the house.\r\n\r\nThank you.\r\n\r\n")
    assert model_of(tok_train.train(recipe, quiet=True)) == expected


def never_read():
    raise AssertionError("the corpus was read")
    yield


@pytest.mark.parametrize(
    ("dev", "keys", "message"),
    [
        ({"a": "x\ny\n", "b": "x\n"}, {}, r"not parallel: .*b\.txt has 1 .* a\.txt has 2"),
        ({"a": "\n", "b": "x\n"}, {}, r"a\.txt holds no text"),
        ({"en": "x"}, {}, r"matches a source's `name`. Its .txt files: en. The names: a, b"),
        ({"a": b"x\n\xff y", "b": "x\ny"}, {}, r"parity\.dev: .*a\.txt, line 2.*Save the file"),
        ({}, {"parity": {"dev": "nowhere"}}, "nowhere is not a folder"),
        ({}, {"parity": {}}, "give each language's source a `ratio`"),
        ({}, {"parity": {"alpha": 0.5}}, r"parity\.alpha"),
        ({}, {"parity": {"target": 2}}, r"parity\.target: .* Set `parity.dev`"),
        ({}, {"parity": {"target": 0.9, "dev": "."}}, r"parity\.target"),
        ({"a": "x", "b": "x"}, {"parity": {"reference": "c"}}, "c is not the name of a source"),
        (
            {"a": "x", "en": "x"},
            {"parity": {"target": 2}},
            "default reference is en, but no source",
        ),
        ({}, {"base": "gpt2"}, "cannot be combined with `base`"),
    ],
)
def test_faults_are_refused_before_counting(tmp_path, dev, keys, message):
    corpus = [{"name": name, "texts": never_read()} for name in "ab"]
    parity = {"dev": write_dev(tmp_path, **dev)} if dev or "parity" not in keys else {}
    with pytest.raises(RecipeError, match=message):
        train(corpus, **keys | {"parity": parity | keys.get("parity", {})})


def test_a_language_has_one_ratio():
    corpus = [{"name": "a", "texts": never_read(), "ratio": ratio} for ratio in (1, 2)]
    with pytest.raises(RecipeError, match="the ratios 1 and 2"):
        train(corpus, parity={})


@pytest.mark.parametrize(
    ("parity", "third", "message"),
    [
        ({"target": 2}, None, "parity.after: with `parity.target`, this is not used"),
        ({}, {"name": "vi", "ratio": 2}, "no source's `ratio` is used"),
        ({"after": 0}, {"name": "code"}, "code: no dev file, so nothing would be learned"),
    ],
)
def test_settings_without_effect_are_refused(recipe, parity, third, message):
    recipe["parity"] |= parity
    recipe["corpus"] += [recipe["corpus"][1] | third] if third else []
    with pytest.raises(RecipeError, match=message):
        tok_train.train(recipe, quiet=True)


def test_a_language_whose_name_differs_in_case_is_named(recipe):
    recipe["corpus"][1]["name"] = "VI"
    with pytest.raises(RecipeError, match=r"rename it VI\.txt"):
        tok_train.train(recipe, quiet=True)


def test_one_language_is_refused(recipe):
    recipe["corpus"][1]["name"] = "code"
    with pytest.raises(RecipeError, match="en is the only language"):
        tok_train.train(recipe, quiet=True)


def test_a_pooled_start_that_takes_all_merges_is_refused(recipe):
    recipe["parity"]["after"] = 1000
    with pytest.raises(RecipeError, match=r"parity\.after: .* Set less than 144"):
        tok_train.train(recipe, quiet=True)


def test_the_figures_are_those_of_the_finished_tokenizer(recipe):
    result = tok_train.train(recipe | {"superwords": {"merges": 40}}, quiet=True)
    en, vi = (
        sum(len(result.tokenizer.encode(line)) for line in path.read_text("utf-8").splitlines())
        for path in (Path(recipe["parity"]["dev"], f"{name}.txt") for name in ("en", "vi"))
    )
    assert result.manifest["parity"]["relative"]["vi"] == round(vi / en, 4)
