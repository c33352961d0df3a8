"""`base.replace`, a SentencePiece base's habits, the warning on old text, and the base's class."""

import json
import re

import pytest
from tokenizers import Tokenizer, decoders, normalizers, pre_tokenizers, processors

import tok_train
from helpers.toy_models import EMBEDDING, random_tensors, tensors_in, write_model
from helpers.toy_tokenizers import append, as_tokenizer, byte_level, llama_style, read, write_folder
from helpers.training import ENGLISH, ROOT, VIETNAMESE, train
from tok_train.encoding.word_model import reachable
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS
from tok_train.tokenizer.finished import FinishedTokenizer

RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю. " * 5


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    recipe = {"vocab_size": 500, "special_tokens": [{"at": "end", "tokens": ["<s>"]}]}
    return tok_train.train(recipe, [ENGLISH], tmp_path_factory.mktemp("base") / "out", quiet=True)


def changed_ids(old, new):
    ids = range(old.get_vocab_size())
    return [id_ for id_ in ids if old.id_to_token(id_) != new.id_to_token(id_)]


@pytest.mark.parametrize("size", [500, 510])
def test_replace_keeps_the_size_and_every_other_id(base, tmp_path, size):
    recipe = {"vocab_size": size, "base": {"tokenizer": base.output, "replace": 30}}
    assert tok_train.check(recipe | {"corpus": ROOT / "corpora/english.txt"}).vocab_size == size
    result = tok_train.train(recipe, iter([RUSSIAN]), tmp_path / "out", quiet=True)
    old, new = base.tokenizer, result.tokenizer
    changed = changed_ids(old, new)
    assert (new.get_vocab_size(), len(changed), result.manifest["base"]["replaced"]) == (
        size,
        30,
        30,
    )
    assert len(new.encode(RUSSIAN)) < 0.6 * len(old.encode(RUSSIAN))
    finished = FinishedTokenizer(json.loads(new.to_str()))
    assert reachable(finished) == set(finished.ordinary)
    parts = read(tmp_path / "out/new_tokens.json")
    assert list(map(int, parts)) == [*changed, *range(500, size)]
    for id_, old_ids in parts.items():
        assert "".join(map(old.id_to_token, old_ids)) == new.id_to_token(int(id_))


def test_replace_spares_what_the_corpus_or_the_old_text_uses(base, tmp_path):
    def survivors(corpus, **keys):
        keys |= {"tokenizer": base.output, "replace": 30}
        return set(train([RUSSIAN, corpus], 500, base=keys).tokenizer.get_vocab())

    lost = sorted(base.tokenizer.get_vocab().keys() - survivors(""))
    first, second = [token for token in lost if re.fullmatch("Ġ[a-z]+", token)][:2]
    (tmp_path / "old.txt").write_text(first.replace("Ġ", " "))
    assert {first, second} <= survivors(second.replace("Ġ", " "), old_text=tmp_path / "old.txt")


def test_a_token_that_is_replaced_and_learned_again_keeps_its_id(base):
    result = train([ENGLISH, RUSSIAN * 9], 500, base={"tokenizer": base.output, "replace": 100})
    old, new = base.tokenizer.get_vocab(), result.tokenizer.get_vocab()
    assert 0 < result.manifest["base"]["replaced"] == len(old.keys() - new.keys()) < 100
    assert all(old[token] == new[token] for token in old.keys() & new.keys())


def test_a_required_token_of_the_base_is_not_lost_to_replace(base):
    old = base.tokenizer.get_vocab()
    last = max((token for token in old if re.fullmatch("Ġ[a-z]+", token)), key=old.get)
    keys = {"base": {"tokenizer": base.output, "replace": 30}}
    assert last not in train([RUSSIAN], 500, **keys).tokenizer.get_vocab()
    word = last.replace("Ġ", " ")
    result = train([RUSSIAN], 500, required_tokens=[word], **keys)
    assert result.tokenizer.encode(word).ids == [old[last]]


def test_a_base_with_word_affixes_is_replaced_and_embedded(tmp_path):
    recipe = {
        "vocab_size": 700,
        "pre_tokenizer": "whitespace",
        "allow": ["lost_text"],
        "model": {"end_of_word_suffix": "</w>"},
    }
    old = tok_train.train(recipe, [ENGLISH], tmp_path / "old", quiet=True).tokenizer
    rows = random_tensors({EMBEDDING: (700, 2)})
    write_model(tmp_path / "model", json.loads(old.to_str()), rows, vocab_size=700)
    result = train(
        [" thethe thethex" * 9, RUSSIAN], 700, base={"tokenizer": tmp_path / "old", "replace": 20}
    )
    assert len(changed_ids(old, result.tokenizer)) == 20
    tok_train.embed(result, tmp_path / "out", model=tmp_path / "model")
    (id_,) = result.tokenizer.encode("thethe").ids
    expected = rows[EMBEDDING][old.encode("thethe").ids].mean(axis=0)
    assert tensors_in(tmp_path / "out")[EMBEDDING][id_] == pytest.approx(expected)


def test_replace_counts_whole_words_under_ignore_merges(tmp_path):
    document = byte_level()
    document["model"]["ignore_merges"] = True
    append(document, "qqq")
    append(document, "zzz")
    base = {"tokenizer": write_folder(tmp_path / "old", document), "replace": 3}
    vocab = train(["zzz", "xylophone"], 522, base=base).tokenizer.get_vocab()
    assert (vocab["zzz"], "qqq" in vocab) == (521, False)


@pytest.mark.parametrize(
    ("size", "count", "message"),
    [(500, 244, "Set 243 or fewer"), (499, 9, "Set 500 or more"), (500, -1, "base.replace")],
)
def test_replace_refusals(base, size, count, message):
    with pytest.raises(tok_train.RecipeError, match=message):
        train([RUSSIAN], size, base={"tokenizer": base.output, "replace": count})


def like_mistral():
    """No split; digits stand alone, and the newline is only a byte."""
    tokens = ["<unk>", "<s>", "</s>", *FALLBACK_TOKENS, *"▁.:;\r0123456789Syntaxr", "▁▁", ";\r"]
    merges = [["▁", "▁"], [";", "\r"]]
    model = {"type": "BPE", "vocab": {}, "merges": merges, "unk_token": "<unk>"}
    document = {
        "added_tokens": [],
        "pre_tokenizer": {
            "type": "Metaspace",
            "replacement": "▁",
            "prepend_scheme": "first",
            "split": False,
        },
        "model": model | {"byte_fallback": True, "fuse_unk": True},
    }
    for token in tokens:
        append(document, token, **({"special": True} if token in tokens[:3] else {}))
    return json.loads(as_tokenizer(document).to_str())


def test_a_sentencepiece_base_keeps_its_habits(tmp_path):
    folder = write_folder(tmp_path / "old", like_mistral())
    old = as_tokenizer(like_mistral())
    new = train(["in 2024.\nSyntax:\n\tx1 rất:\r\n"] * 5, base=folder).tokenizer
    for character in "\n\ti":
        assert new.encode(character).ids == old.encode(character).ids
    added = new.get_vocab().keys() - old.get_vocab().keys()
    assert {"Syntax:", "▁rất:\r"} <= added
    assert not [token for token in added if re.search(r"[\d\n]", token)]


def test_a_base_with_a_split_still_gains_letters_and_numbers(tmp_path):
    document = like_mistral()
    document["pre_tokenizer"]["split"] = True
    vocab = train(
        ["in 2024\n"], base=write_folder(tmp_path / "old", document)
    ).tokenizer.get_vocab()
    assert ({"▁in", "▁2024"} <= vocab.keys(), "\n" in vocab) == (True, False)


def test_replace_spares_the_indentation_of_a_base_without_a_split(tmp_path):
    base = {"tokenizer": write_folder(tmp_path / "old", like_mistral()), "replace": 2}
    with pytest.raises(tok_train.RecipeError, match="only 1 tokens"):
        train(["Syntax"], base=base)


def test_it_warns_when_much_old_text_changes(base, tmp_path):
    (tmp_path / "old.txt").write_text("the zqzq\n" * 3 + "the end\n" * 7)
    keys = {"tokenizer": base.output, "old_text": tmp_path / "old.txt"}
    corpus = [RUSSIAN, " zqzq" * 99]
    (warning,) = train(corpus, 520, base=keys).warnings
    assert warning.startswith("30% of the lines") and "are ' zqzq'; set `base.scripts`" in warning
    assert train(corpus, 520, base=keys | {"scripts": ["Cyrillic"]}).warnings == []

    (tmp_path / "old.txt").write_text(ENGLISH)
    (warning,) = train([VIETNAMESE], 500, base=keys | {"replace": 150}).warnings
    assert "Its commonest replaced tokens are '" in warning


def published(kind):
    """A toy with the pipeline that the class `kind` builds."""
    tokenizer = as_tokenizer(byte_level("qwen2"))
    tokenizer.add_special_tokens(["<|endoftext|>", "<|padding|>", "<pad>", "<mask>"])
    tokenizer.decoder = decoders.ByteLevel()
    if kind != "Qwen2Tokenizer":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if kind in ("Qwen2Tokenizer", "GPTNeoXTokenizer"):
        tokenizer.normalizer = normalizers.NFC()
    if kind in ("RobertaTokenizer", "BartTokenizer", "LongformerTokenizer", "LEDTokenizer"):
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    return json.loads(tokenizer.to_str())


def extend(tmp_path, document, kind, **keys):
    settings = {"unk_token": "<unk>", "legacy": False, "add_bos_token": False}
    write_folder(tmp_path / "old", document, tokenizer_class=kind, **settings)
    recipe = {"vocab_size": 540, "if_short": "pad", "base": tmp_path / "old"} | keys
    result = tok_train.train(recipe, [VIETNAMESE], tmp_path / "new", quiet=True)
    warnings = [warning for warning in result.warnings if "Tokenizer" in warning]
    return read(tmp_path / "new/tokenizer_config.json")["tokenizer_class"], warnings


@pytest.mark.parametrize(
    "name", ["GPT2", "CodeGen", "GPTNeoX", "Qwen2", "Roberta", "Bart", "Longformer", "LED", "Llama"]
)
def test_a_class_is_kept_where_transformers_stays_exact(tmp_path, name):
    from transformers import AutoTokenizer

    kind = f"{name}Tokenizer"
    document = like_mistral() if name == "Llama" else published(kind)
    assert extend(tmp_path, document, kind) == (kind, [])
    auto = AutoTokenizer.from_pretrained(tmp_path / "new")
    ours = Tokenizer.from_file(str(tmp_path / "new/tokenizer.json"))
    text = VIETNAMESE[:500] + " It's 12345  e\u0301\n\n<s> a"
    assert (auto.encode(text), len(auto)) == (ours.encode(text).ids, 540)


@pytest.mark.parametrize(
    ("pipeline", "kind", "keys", "reason"),
    [
        ("Qwen2Tokenizer", "GPT2Tokenizer", {}, "another pipeline"),
        ("GPT2Tokenizer", "RobertaTokenizerFast", {}, "another pipeline"),
        ("GPT2Tokenizer", "LlamaTokenizer", {}, "another pipeline"),
        ("GPT2Tokenizer", "GPT2Tokenizer", {"add_bos": True}, "`add_bos`"),
        ("GPT2Tokenizer", "OtherTokenizer", {}, "not known"),
    ],
)
def test_any_other_class_is_dropped_with_the_reason(tmp_path, pipeline, kind, keys, reason):
    found, (warning,) = extend(tmp_path, published(pipeline), kind, **keys)
    assert (found, reason in warning) == ("PreTrainedTokenizerFast", True), warning


def test_whisper_takes_no_new_ids(tmp_path):
    with pytest.raises(tok_train.RecipeError, match=r"as a timestamp.*Set 524"):
        extend(tmp_path, published("GPT2Tokenizer"), "WhisperTokenizer")


def test_whisper_keeps_its_class_when_its_size_stays(tmp_path):
    tokenizer = as_tokenizer(published("WhisperTokenizer"))
    tokenizer.post_processor = processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", 2)]
    )
    base = {"tokenizer": tmp_path / "old", "replace": 40}
    keys = {"vocab_size": tokenizer.get_vocab_size(), "base": base}
    found = extend(tmp_path, json.loads(tokenizer.to_str()), "WhisperTokenizer", **keys)
    assert found == ("WhisperTokenizer", [])


def test_a_new_added_token_that_gains_a_space_is_refused(tmp_path):
    folder = write_folder(tmp_path / "base", llama_style())
    assert train(["the"], base=folder).warnings == []
    with pytest.raises(tok_train.RecipeError, match=r"added_tokens: .* a space beside .* '谁':"):
        train(["the"], base=folder, added_tokens=["谁"])
    allowed = train(["the"], base=folder, added_tokens=["谁"], allow=["lost_text"])
    assert tok_train.verify(allowed).ok


def test_replace_spares_the_words_of_the_chat_template(tmp_path):
    def ids(name, **config):
        folder = write_folder(tmp_path / name, byte_level(), **config)
        result = train([ENGLISH], 520, base={"tokenizer": folder, "replace": 200})
        return result.tokenizer.encode("한국어").ids

    assert ids("chat", chat_template="한국어") == as_tokenizer(byte_level()).encode("한국어").ids
    assert len(ids("plain")) > 1


def test_scripts_learn_the_common_characters_that_their_words_hold(base):
    keys = {"base": {"tokenizer": base.output, "scripts": ["Khmer"]}}
    result = train(["ភាសា\u200bខ្មែរ\u200b" * 9], 540, model={"whole_characters": True}, **keys)
    assert len(result.tokenizer.encode("\u200b")) == 1
    assert result.tokenizer.encode(ENGLISH).ids == base.tokenizer.encode(ENGLISH).ids


def test_a_checkpoint_as_base_keeps_its_slots(tmp_path):
    from transformers import AutoTokenizer

    slots = [{"reserve": {"pattern": "<|reserved_{i}|>", "count": 2}}]
    train([ENGLISH], 280, special_tokens=slots, output={"dir": tmp_path / "old"})
    AutoTokenizer.from_pretrained(tmp_path / "old").save_pretrained(tmp_path / "checkpoint")
    manifest = train([RUSSIAN], 290, base=tmp_path / "checkpoint").manifest
    assert manifest["reserved_free"] == {"<|reserved_0|>": 0, "<|reserved_1|>": 1}
