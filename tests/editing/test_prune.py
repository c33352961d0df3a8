import json
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

import tok_train
from helpers.toy_models import EMBEDDING, random_tensors, tensors_in, write_model
from helpers.toy_tokenizers import (
    SPECIALS,
    append,
    as_tokenizer,
    byte_level,
    contents,
    llama_style,
    mixed_texts,
    needs_llama_cpp,
    read,
    write_folder,
)
from helpers.training import ENGLISH, VIETNAMESE, files_in, train, write_recipe
from tok_train.corpus.batch import Batch
from tok_train.editing.held_out import CorpusSample
from tok_train.encoding.text_encoder import TextEncoder
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder

TEXT = "the banana булок then banana"


def pruned(folder, document, fewer=100, keep=None, **config):
    write_folder(folder / "old", document, **config)
    size = as_tokenizer(document).get_vocab_size() - fewer
    return tok_train.prune(folder / "old", folder / "new", corpus=[TEXT], size=size, keep=keep)


def load(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def with_affixes():
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", **affixes))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(special_tokens=SPECIALS, show_progress=False, **affixes)
    tokenizer.train_from_iterator(mixed_texts(0, 40), trainer)
    return json.loads(tokenizer.to_str())


def like_llama_3():
    """Every cut of a token is a merge, words are looked up whole, and a special lies outside."""
    document = byte_level()
    model = document["model"]
    cuts = ((token[:at], token[at:]) for token in model["vocab"] for at in range(1, len(token)))
    model["merges"] = [cut for cut in cuts if set(cut) <= model["vocab"].keys()]
    model["ignore_merges"] = True
    append(document, "<|end|>", inside=False, special=True)
    return document


@pytest.mark.parametrize("make", [byte_level, llama_style, with_affixes, like_llama_3])
def test_the_corpus_keeps_its_tokens_and_the_map_gives_their_ids(tmp_path, make):
    result = pruned(tmp_path, make())
    old, new = load(tmp_path / "old"), load(tmp_path / "new")
    id_map = {int(id_): new_id for id_, new_id in read(result.id_map).items()}
    assert list(id_map.values()) == list(range(old.get_vocab_size() - 100))
    assert all(old.id_to_token(id_) == new.id_to_token(id_map[id_]) for id_ in id_map)
    assert new.encode(TEXT).ids == [id_map[id_] for id_ in old.encode(TEXT).ids]
    for text in mixed_texts(1, 20):
        before, after = ("".join(one.encode(text).tokens) for one in (old, new))
        assert after.replace("##", "") == before.replace("##", "")
    assert (result.removed, result.corpus_tokens_removed) == (100, 0)
    assert bool(result.warnings) == (make is with_affixes)  # That one drops spaces.
    assert all(warning.startswith("as in the input") for warning in result.warnings)


@pytest.mark.parametrize(
    ("make", "formats"),
    [
        (byte_level, ["tiktoken", "vocab-merges"]),
        pytest.param(byte_level, ["gguf"], marks=needs_llama_cpp),
        (llama_style, ["sentencepiece"]),
    ],
)
def test_every_file_follows(tmp_path, make, formats):
    document = make()
    last = append(document, "<|slot_9|>", special=True)
    tokenizer = as_tokenizer(document)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="$A <|slot_9|>", pair="$A $B <|slot_9|>", special_tokens=[("<|slot_9|>", last)]
    )
    tokenizer.enable_padding(pad_id=last, pad_token="<|slot_9|>")
    pruned(tmp_path, json.loads(tokenizer.to_str()), formats=formats, eos_token="<|slot_9|>")
    new = load(tmp_path / "new")
    assert new.encode("a").ids[-1] == new.padding["pad_id"] == last - 100
    manifest = read(tmp_path / "new/manifest.json")
    assert manifest["reserved_free"]["<|slot_9|>"] == last - 100
    assert manifest["edits"][0]["prune"]["from"] == last + 1
    findings = tok_train.verify(tmp_path / "new")
    assert (findings.errors, set(formats) - set(findings.checked)) == ([], set())
    assert not any("no text reaches" in warning for warning in findings.warnings)


def test_our_model_card_is_written_again(tmp_path):
    folder = write_folder(tmp_path / "old", byte_level())
    files = {str(name): content for name, content in contents(folder).items()}
    del files["manifest.json"]
    signed = TokenizerFolder("old", files).with_manifest({}, (), files, has_card=True)
    for name, content in signed.files.items():
        (folder / name).write_bytes(content)
    tok_train.prune(tmp_path / "old", tmp_path / "new", corpus=[TEXT], size=280)
    assert "with 280 ids" in (tmp_path / "new/README.md").read_text(encoding="utf-8")


def test_fillers_and_unreachable_tokens_go_first(tmp_path):
    document = byte_level()
    for token in ("qqq", "zzz", "<|filler_0|>"):
        append(document, token)
    result = pruned(tmp_path, document, fewer=2)
    assert result.warnings == [
        "no text reaches 1 token that this size keeps: 'qqq'. --size 520 removes them all."
    ]
    result = tok_train.prune(tmp_path / "old", tmp_path / "all", corpus=["qqq"], size=520)
    assert (result.warnings, result.moved) == ([], 0)
    assert read(tmp_path / "all/tokenizer.json")["model"] == byte_level()["model"]


def test_a_models_folder_loses_what_holds_old_ids_and_embed_restores_it(cli, tmp_path):
    document = byte_level()
    last = append(document, "<|end|>", special=True)
    before = random_tensors({EMBEDDING: (last + 1, 4)})
    generation = {"suppress_tokens": [7, last - 1], "bad_words_ids": [[7, last - 1]]}
    keys = {"vocab_size": last + 1, "eos_token_id": last, "generation": generation}
    model = write_model(tmp_path / "model", document, before, **keys)
    (model / "LICENSE").write_text("stays")
    (tmp_path / "a.txt").write_text("banana")
    (tmp_path / "b.txt").write_text("булок", encoding="utf-8")
    untouched = contents(model)
    outcome = cli("prune", "model", "-o", "small", "--corpus", "a.txt", "b.txt", "--size", 300)
    assert "left out: config.json, generation_config.json, model.safetensors\n" in outcome.out
    assert "Ids have changed" in outcome.out
    assert "held-out text" in outcome.out and "fine-tune" in outcome.out
    assert contents(model) == untouched
    for word in ("banana", "булок"):
        assert load(tmp_path / "small").encode(word).tokens == load(model).encode(word).tokens

    assert cli("embed", "small", "--model", "model", "-o", "out").status == 0
    old_ids = [int(id_) for id_ in read(tmp_path / "small/old_to_new_ids.json")]
    assert np.array_equal(tensors_in(tmp_path / "out")[EMBEDDING], before[EMBEDDING][old_ids])
    assert read(tmp_path / "out/config.json") == {"vocab_size": 300, "eos_token_id": 299}
    expected = {"suppress_tokens": [7], "bad_words_ids": None}
    assert read(tmp_path / "out/generation_config.json") == expected


@pytest.mark.parametrize(
    ("size", "text", "output", "status", "message"),
    [
        (261, "a", "new", 2, "Give --size 262 or more"),
        (262, "a", "new", 0, ""),
        (520, "a", "new", 2, "has 520 ids"),
        (300, "", "new", 1, "holds no text"),
        (300, "a", "old", 2, "never changed"),
    ],
)
def test_limits(cli, tmp_path, size, text, output, status, message):
    write_folder(tmp_path / "old", byte_level())
    (tmp_path / "a.txt").write_text(text)
    outcome = cli("prune", "old", "-o", output, "--corpus", "a.txt", "--size", size, "--force")
    assert (outcome.status, message in outcome.err) == (status, True), outcome
    assert (tmp_path / "new").exists() == (status == 0)


def same_tokens(folder, text):
    return load(folder / "old").encode(text).tokens == load(folder / "new").encode(text).tokens


@pytest.mark.parametrize("make", [byte_level, llama_style, with_affixes, like_llama_3])
def test_kept_texts_encode_as_before(tmp_path, make):
    kept = mixed_texts(0, 1)
    (tmp_path / "without").mkdir()
    pruned(tmp_path / "without", make())
    assert not all(same_tokens(tmp_path / "without", text) for text in kept)
    pruned(tmp_path, make(), keep=iter(kept))
    assert all(same_tokens(tmp_path, text) for text in kept)
    assert read(tmp_path / "new/manifest.json")["edits"][0]["prune"]["keep"] == kept


def test_the_words_of_the_chat_template_stay(tmp_path):
    template = "{{ 'HTTP' + 'Server' }}{% if tools %}\nภาษา{% endif %}"
    pruned(tmp_path, byte_level(), fewer=220, chat_template=template)
    texts = ("HTTPServer", "ภาษา", "한국어")
    assert [same_tokens(tmp_path, text) for text in texts] == [True, True, False]


def test_a_template_that_does_not_parse_is_only_a_warning(tmp_path):
    (warning,) = pruned(tmp_path, byte_level(), chat_template="{% if %}").warnings
    assert "not valid Jinja" in warning


def test_the_record_replays_a_recipe_and_a_keep_file(cli, tmp_path):
    write_folder(tmp_path / "old", byte_level())
    (tmp_path / "a.jsonl").write_text('{"a": "banana", "b": "ещё булок"}\n' * 9, encoding="utf-8")
    source = "{path: a.jsonl, field: b, limit: 100, weight: 2}"
    (tmp_path / "r.yaml").write_text(f"vocab_size: 300\ncorpus: {source}")
    content = "\ufeffHTTPServer\r\n\r\n 한국어\r\n".encode()
    (tmp_path / "keep.txt").write_bytes(content)
    command = ("prune", "old", "-o", "new", "--recipe", "r.yaml", "--keep", "keep.txt", "--size")
    assert "of --keep need" in cli(*command, 263).err
    assert cli(*command, 300).status == 0
    assert same_tokens(tmp_path, "HTTPServer 한국어")
    record = read(tmp_path / "new/manifest.json")["edits"][0]["prune"]
    assert record["keep_sha256"] == sha256(content).hexdigest()
    tok_train.prune("old", "again", size=300, corpus=record["sources"], keep=record["keep"])
    assert contents(tmp_path / "again") == contents(tmp_path / "new")


@pytest.mark.parametrize(
    ("keep", "message"), [("no.txt", "no.txt"), ([1], "valid string"), (3, "path")]
)
def test_a_bad_keep(tmp_path, keep, message):
    with pytest.raises(tok_train.TokTrainError, match=message):
        pruned(tmp_path, byte_level(), keep=keep)


def test_held_out_text_is_unseen_by_the_figure_but_counts_for_the_output(tmp_path):
    write_folder(tmp_path / "old", byte_level())
    seen, last_tenth = "banana" + " banana" * 13 + "..", " HTTPServer"
    result = tok_train.prune(
        tmp_path / "old", tmp_path / "new", corpus=iter([seen + last_tenth]), size=285
    )
    assert result.corpus_tokens_removed == 0
    tok_train.prune(tmp_path / "old", tmp_path / "trial", corpus=[seen], size=285)
    before, after = (len(load(tmp_path / name).encode(last_tenth)) for name in ("old", "trial"))
    assert (result.held_out_tokens, result.held_out_tokens_after) == (before, after)
    assert after > before


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.text("aé中🙂", max_size=30), max_size=3), max_size=50))
def test_each_character_is_held_out_or_counted_and_the_sample_is_bounded(batches):
    model = {"type": "BPE", "vocab": {"a": 0, "é": 1, "中": 2, "🙂": 3}, "merges": []}
    encoder, sample = TextEncoder(FinishedTokenizer({"model": model})), CorpusSample()

    def counts_of(texts):
        return np.array(["".join(texts).count(character) for character in model["vocab"]])

    read_once = (Batch.of([text.encode() for text in texts]) for texts in batches)
    counts = counts_of([text for batch in sample.watch(0, read_once) for text in batch.texts()])
    held, (others,) = sample.hold_out(encoder, counts[None])
    assert len(held) <= 16
    held_counts = counts_of([text for batch in held for text in batch.texts()])
    assert (others + held_counts).tolist() == counts.tolist()


@pytest.mark.parametrize(
    ("second", "keys"),
    [({"share": 0.9}, {}), ({"weight": 90}, {}), ({}, {"mixing": {"temperature": 99}})],
)
def test_the_mixture_of_a_recipe_counts_and_is_rebuilt(cli, second, keys):
    Path("en.txt").write_text(ENGLISH * 20, encoding="utf-8")
    Path("vi.txt").write_text(VIETNAMESE, encoding="utf-8")
    train(None, 700, corpus=["en.txt", "vi.txt"], output={"dir": "old"})
    corpus = [{"path": "en.txt"}, {"path": "vi.txt"} | second]
    recipe = write_recipe(vocab_size=400, corpus=corpus, **keys)
    outcome = cli("prune", "old", "--recipe", recipe, "--size", 400, "-o", "mixed")
    assert (outcome.status, outcome.err) == (0, "")
    tok_train.prune("old", "plain", corpus={"path": "??.txt"}, size=400)
    mixed, plain = (len(load(Path(name)).encode(VIETNAMESE)) for name in ("mixed", "plain"))
    assert mixed < 0.9 * plain
    assert "bytes_per_token" not in read(Path("mixed/manifest.json"))
    assert tok_train.rebuild("mixed", "again").ok
    assert files_in("again") == files_in("mixed")


def test_a_recipes_held_out_text_is_not_read(cli):
    Path("a.txt").write_text(ENGLISH, encoding="utf-8")
    source = {"path": "a.txt", "documents": "line"}
    recipe = write_recipe(vocab_size=400, corpus=source, holdout=0.2)
    old = tok_train.train(recipe, output="old")
    result = tok_train.prune("old", "new", recipe=recipe, size=300)
    trained_on = old.manifest["sources"][0]["bytes"] / old.manifest["bytes_per_token"]
    assert result.corpus_tokens == pytest.approx(trained_on, abs=1)
    assert tok_train.rebuild("new").ok
