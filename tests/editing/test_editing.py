"""`reserve` and `rename`."""

import json

import pytest
import sentencepiece
from tokenizers import Tokenizer, models, processors
from transformers import AutoTokenizer

import tok_train
from helpers.toy_tokenizers import (
    SMOL,
    append,
    as_tokenizer,
    byte_level,
    change,
    contents,
    from_hub,
    llama_style,
    read,
    write_folder,
)
from tok_train.editing.edit import Edit

TEMPLATE = "{% for m in messages %}{{ '<|slot_0|>' + m.content }}<|slot_1|>{% endfor %}"
EXTRA = ("--pattern", "<|extra_{i}|>")
CHAT = [{"role": "user", "content": "the"}]


def ids_in(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()


@pytest.fixture
def toy(tmp_path):
    formats = ["tiktoken", "gguf", "vocab-merges"]
    return write_folder(tmp_path / "toy", byte_level(), formats, chat_template=TEMPLATE, mine=[1])


def test_reserve_appends_to_every_file(cli, toy, tmp_path):
    before, old = contents(toy), ids_in(toy)
    assert cli("reserve", toy, "-o", "out", *EXTRA, "--count", 3, "--first", 7).status == 0
    out, new = tmp_path / "out", {f"<|extra_{7 + n}|>": len(old) + n for n in range(3)}
    assert ids_in(out) == read(out / "tokenizer.json")["model"]["vocab"] == old | new
    assert read(out / "vocab.json") == AutoTokenizer.from_pretrained(out).get_vocab() == old | new
    manifest = read(out / "manifest.json")
    for listing in (
        read(out / "added_tokens.json"),
        read(out / "tiktoken.json")["special_tokens"],
        manifest["reserved_free"],
    ):
        assert new.items() < listing.items()
    assert manifest["edits"][0]["reserve"]["count"] == 3
    assert cli("verify", out).status == 0
    assert contents(toy) == before


def test_reserve_up_to_a_multiple(cli, toy, tmp_path):
    assert (
        cli("reserve", toy, "-o", "a", "--pattern", "<x{i:03d}>", "--to-multiple", 128).status == 0
    )
    assert len(ids_in(tmp_path / "a")) % 128 == 0 and "<x000>" in ids_in(tmp_path / "a")
    assert "already" in cli("reserve", "a", "-o", "b", *EXTRA, "--to-multiple", 64).out
    assert ids_in(tmp_path / "b") == ids_in(tmp_path / "a")


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_reserve_after_specials_outside_the_model(cli, tmp_path, ignore_merges):
    document = byte_level()
    document["model"]["ignore_merges"] = ignore_merges
    outside = append(document, "<outside>", inside=False, special=True)
    folder = write_folder(tmp_path / "toy", document, ["vocab-merges"])
    assert cli("reserve", folder, "-o", "out", "--pattern", "X{i}", "--count", 1).status == 0
    assert ids_in(tmp_path / "out") == ids_in(folder) | {"X0": outside + 1}
    assert cli("verify", "out").status == 0


def test_rename_leaves_the_old_name_in_no_file(cli, toy, tmp_path):
    (toy / "special_tokens_map.json").write_text('{"additional_special_tokens": ["<|slot_0|>"]}')
    (toy / "chat_template.jinja").write_text(TEMPLATE)
    before = contents(toy)
    pairs = ("<|slot_0|>=<think>", "<|slot_1|>=<a=b>")
    assert cli("rename", toy, "-o", "out", *pairs, "--role", "eos=<a=b>").status == 0
    out = tmp_path / "out"
    stale = [str(name) for name, content in contents(out).items() if b"<|slot_0|>" in content]
    assert stale == ["manifest.json"]  # In its list of edits.
    loaded = AutoTokenizer.from_pretrained(out)
    assert (len(loaded), loaded.eos_token_id) == (len(ids_in(toy)), 4)
    assert loaded.apply_chat_template(CHAT)["input_ids"] == [3, ids_in(toy)["the"], 4]
    assert read(out / "manifest.json")["reserved_free"] == {"<|slot_2|>": 5}
    assert cli("verify", out).status == 0
    assert contents(toy) == before


def test_names_can_be_swapped(cli, toy, tmp_path):
    pairs = ("<|slot_0|>=<|slot_1|>", "<|slot_1|>=<|slot_0|>")
    assert cli("rename", toy, "-o", "out", *pairs).status == 0
    loaded = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert loaded.convert_tokens_to_ids("<|slot_0|>") == 4
    assert loaded.apply_chat_template(CHAT)["input_ids"][::2] == [3, 4]


def test_edits_reach_sentencepiece_and_the_post_processor(cli, tmp_path):
    tokenizer = as_tokenizer(llama_style())
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    write_folder(tmp_path / "toy", json.loads(tokenizer.to_str()), ["sentencepiece", "gguf"])
    assert cli("reserve", "toy", "-o", "a", *EXTRA, "--count", 2).status == 0
    pairs = ("<s>=<go>", "<unk>=<?>", "<|extra_1|>=<stop>")
    assert cli("rename", "a", "-o", "b", *pairs, "--role", "eos=<stop>").status == 0
    processor = sentencepiece.SentencePieceProcessor(str(tmp_path / "b/tokenizer.model"))
    assert processor.id_to_piece([0, processor.bos_id()]) == ["<?>", "<go>"]
    assert processor.eos_id() == tokenizer.get_vocab_size() + 1
    assert Tokenizer.from_file(str(tmp_path / "b/tokenizer.json")).encode("a").tokens[0] == "<go>"
    assert cli("verify", "b").status == 0


def test_unknown_files_and_keys_are_kept(cli, toy):
    (toy / "notes").mkdir()
    (toy / "notes/README.md").write_text("<|slot_2|> is free")
    with (toy / "weights.bin").open("wb") as weights:
        weights.truncate(100 * 1024**2)
    change(toy / "manifest.json", lambda manifest: manifest.update(owner="us"))
    outcome = cli("rename", toy, "-o", toy / "next", "<|slot_2|>=<x>")
    out = toy / "next"
    assert "README.md is copied as it is" in outcome.err
    assert (out / "notes/README.md").read_text() == "<|slot_2|> is free"
    assert (out / "weights.bin").stat().st_size == 100 * 1024**2
    assert not (out / "weights.bin").samefile(toy / "weights.bin")
    assert read(out / "tokenizer_config.json")["mine"] == [1]
    assert read(out / "manifest.json")["owner"] == "us"
    others = {path.name for path in out.iterdir()} ^ {path.name for path in toy.iterdir()}
    assert others == {"next", "generation_config.json"}  # The toy lacks its stop token.


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        (["reserve", *EXTRA], 2, "either"),
        (["reserve", *EXTRA, "--count", "1", "--to-multiple", "8"], 2, "either"),
        (["reserve", "--pattern", "<x>", "--count", "2"], 2, "{i}"),
        (["reserve", "--pattern", "<|slot_{i}|>", "--count", "2"], 2, "--first 3"),
        (["reserve", "--pattern", "<é{i}>", "--count", "2"], 1, "would decode as"),
        (["rename"], 2, "at least one"),
        (["rename", "<|slot_0|>"], 2, "not OLD=NEW"),
        (["rename", "<|slot_0|>="], 2, "empty"),
        (["rename", "<|slot0|>=<x>"], 2, "Did you mean '<|slot_0|>'"),
        (["rename", "the=<x>"], 2, "not a special"),
        (["rename", "<|slot_0|>=the"], 2, "already"),
        (["rename", "<|slot_0|>=<x>", "<|slot_1|>=<x>"], 2, "twice"),
        (["rename", "<|slot_0|>=<it's>"], 1, "chat template"),
        (["rename", "--role", "boss=<s>"], 2, "The roles are"),
        (["rename", "<|slot_0|>=<x>", "--role", "pad=<|slot_0|>"], 2, "no special token"),
    ],
)
def test_refusals_write_nothing(cli, toy, tmp_path, arguments, status, reason):
    outcome = cli(arguments[0], toy, "-o", "out", *arguments[1:])
    assert (outcome.status, reason in outcome.err) == (status, True), outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["toy"]


def test_a_learned_token_is_not_renamed_in_a_vocabulary_with_a_prefix(cli, tmp_path):
    vocab = {"a": 0, "b": 1, "##a": 2, "##b": 3, "ab": 4}
    tokenizer = Tokenizer(models.BPE(vocab, [("a", "##b")], continuing_subword_prefix="##"))
    tokenizer.add_tokens(["ab"])
    tokenizer.save(str(tmp_path / "prefix.json"))
    outcome = cli("rename", "prefix.json", "-o", "out", "ab=<x>")
    assert (outcome.status, "is also a symbol or a learned token" in outcome.err) == (2, True)


def test_the_input_and_an_earlier_output_are_safe(cli, toy):
    assert "is the input" in cli("rename", toy, "-o", toy, "<|slot_0|>=<x>", "--force").err
    assert cli("rename", toy, "-o", "out", "<|slot_0|>=<x>").status == 0
    assert "--force" in cli("rename", toy, "-o", "out", "<|slot_0|>=<y>").err
    assert cli("rename", toy, "-o", "out", "<|slot_0|>=<y>", "--force").status == 0
    assert cli("verify", "out").status == 0


def test_files_that_disagree_are_not_edited(cli, toy):
    change(toy / "added_tokens.json", lambda added: added.update({"<s>": 9}))
    assert "must be fixed" in cli("reserve", toy, "-o", "out", *EXTRA, "--count", 1).err


def test_a_marker_built_from_parts_is_not_renamed_silently(cli, tmp_path):
    write_folder(tmp_path / "toy", byte_level(), chat_template="{{ '<|slot_' ~ 0 ~ '|>' }}")
    assert "from parts" in cli("rename", "toy", "-o", "out", "<|slot_0|>=<x>").err


def test_the_proof_stops_an_edit_that_moves_an_id(cli, toy, tmp_path, monkeypatch):
    honest = Edit.folder

    def swapping(edit):
        folder = honest(edit)
        document = folder.json("tokenizer.json")
        vocab = document["model"]["vocab"]
        vocab["q"], vocab["z"] = vocab["z"], vocab["q"]
        return folder.with_files({"tokenizer.json": json.dumps(document).encode()})

    monkeypatch.setattr(Edit, "folder", swapping)
    outcome = cli("reserve", toy, "-o", "out", *EXTRA, "--count", 1)
    assert "'z', 'q' would get other ids" in outcome.err
    assert not (tmp_path / "out").exists()


def test_reserve_never_writes_a_model_with_fewer_rows_than_ids(cli, toy):
    (toy / "config.json").write_text(json.dumps({"vocab_size": len(ids_in(toy))}))
    assert "config.json is left out" in cli("reserve", toy, "-o", "out", *EXTRA, "--count", 1).err
    assert not toy.with_name("out").joinpath("config.json").exists()
    (toy / "model.safetensors").write_text("weights")
    outcome = cli("reserve", toy, "-o", "refused", *EXTRA, "--count", 1)
    assert (outcome.status, "tok-train embed" in outcome.err) == (1, True)
    assert not toy.with_name("refused").exists()


def test_rename_on_smollm2_keeps_the_ids_of_a_chat(cli, tmp_path):
    folder = from_hub(SMOL).directory
    assert cli("rename", SMOL, "-o", "out", "<|im_end|>=<|end|>").status == 0
    before, after = map(AutoTokenizer.from_pretrained, (folder, tmp_path / "out"))
    assert (after.eos_token, len(after)) == ("<|end|>", len(before))
    assert after.apply_chat_template(CHAT) == before.apply_chat_template(CHAT)


def test_the_class_does_not_bring_an_old_name_back(cli, tmp_path):
    document = byte_level("gpt2")
    append(document, "<|endoftext|>", special=True)
    write_folder(tmp_path / "toy", document, tokenizer_class="GPT2Tokenizer")
    assert cli("rename", "toy", "-o", "out", "<|endoftext|>=<eos>").status == 0
    loaded = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert (loaded.unk_token, loaded.get_vocab()) == ("<eos>", ids_in(tmp_path / "out"))


def test_fill_skips_a_slot_that_the_template_writes(cli, tmp_path):
    write_folder(tmp_path / "toy", byte_level())
    (tmp_path / "names.txt").write_text("<x>\n")
    (slot,) = tok_train.rename("toy", "plain", fill="names.txt").renamed
    tok_train.reserve("toy", "more", pattern="<|reserved_{i}|>", count=1)
    (tmp_path / "more/chat_template.jinja").write_text(f"{{{{ '{slot}' }}}}")
    assert slot not in tok_train.rename("more", "out", fill="names.txt").renamed
