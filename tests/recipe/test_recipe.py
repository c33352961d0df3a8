"""Recipes as people type them: the meaning that they intend, or the line and the mend."""

import subprocess
import sys
from pathlib import Path

import pytest

import tok_train
from helpers.training import ENGLISH, read_json
from tok_train.recipe.loading import load_recipe

HEAD = "vocab_size: 300\ncorpus: a.txt\n"


@pytest.fixture
def check(cli, tmp_path):
    (tmp_path / "a.txt").write_text(ENGLISH)

    def run(text, *flags, encoding="utf-8"):
        (tmp_path / "r.yaml").write_bytes(text.encode(encoding))
        return cli("check", "r.yaml", *flags)

    return run


@pytest.mark.parametrize(
    ("text", "line", "mend"),
    [
        ("normaliser: NFC", 3, "Did you mean `normalizer`?"),
        ("model:\n  min_frequncy: 2", 4, "Did you mean `min_frequency`?"),
        ("byte_fallback: true", 3, "belongs under `model`"),
        ("\nvocab_size: 400", 4, "is set on line 1 too"),
        ("model:\n  min_frequency: many", 4, "a whole number"),
        ("if_short: fill", 3, "'error', 'shrink' or 'pad'"),
        ("normalizer: NFX", 3, "Did you mean"),
        ("normalizer: {type: Strip, strip_lft: true}", 3, "Did you mean `strip_left`?"),
        ("pre_tokenizer:\n  - gpt2\n  - split: '(a'", 5, "does not compile"),
        ("pre_tokenizer: {type: Split, pattern: a}", 3, "{Regex: '...'}"),
        ("pre_tokenizer: {type: Digits, individual_digits: 3}", 3, "rejects this Digits"),
        ('pre_tokenizer:\n  - split: "\\p{L}+"', 4, "single quotes"),
        ('pre_tokenizer:\n  - split: "\\P{L}+"', 4, "single quotes"),
        ('pre_tokenizer:\n  - split: "a\\b"', 4, "single quotes"),
        ("pre_tokenizer: [ByteLevel, metaspace]", 3, "garble"),
        ("model:\n\talphabet: bytes", 4, "no tabs"),
        ("model: {byte_fallback: true}", 3, "alphabet: characters"),
        ("special_tokens:\n  - <s>\n  - [CLS]", 5, "in quotes"),
        ("special_tokens:\n  - <s>\n  - ##", 5, "found nothing"),
        ("special_tokens:\n  - <s>\n  - <s>", 5, "there already"),
        ("special_tokens: a", 3, "symbol of the alphabet"),
        ("special_tokens: [<|été|>]", 3, "garbage"),
        ("special_tokens:\n  - reserve: {pattern: <r_{i}>, count: 2}", 4, "quotes"),
        ("special_tokens:\n  - reserve: {pattern: <r>, count: 2}", 4, "put {i}"),
        (
            "special_tokens:\n  - reserve: {pattern: '<{i}>', count: 2, names: {2: <a>}}",
            4,
            "0 to 1",
        ),
        (
            "special_tokens:\n  - reserve: {pattern: '<{i}>', count: 9}\n  - {at: 4, tokens: <a>}",
            5,
            "'<4>' and '<a>' would both have id 4",
        ),
        ("special_tokens:\n  - reserve: {pattern: '<{i}>', count: 99}", 1, "Set it to 355 or more"),
        ("added_tokens:\n  - {content: xy, id: 300}", 4, "ids end at 299"),
        ("special_tokens: [<s>]\nroles:\n  bos: <S>", 5, "Did you mean `<s>`?"),
        ("normalizer: {type: Prepend, prepend: ''}", 3, "fails on ordinary text"),
        ("pre_tokenizer: {type: FixedLength, length: 0}", 3, "fails on ordinary text"),
        ("normalizer: Strip\nadded_tokens: ['  ']", 4, "empty"),
        ("normalizer: Lowercase\nadded_tokens: [foo, FOO]", 4, "the same as 'foo'"),
        ("add_bos: true", 3, "roles.bos"),
        ("post_processor: {type: TemplateProcessing, single: <s> $A}", 3, "special_tokens"),
        (
            "special_tokens: [<s>]\n"
            "post_processor: {type: BertProcessing, cls: [<s>, 0], sep: [<s>, 2]}",
            4,
            "has id 0, not 2",
        ),
        ("output:\n  tokenizer_config:\n    pad_token: <p>", 5, "a new id"),
        ("output:\n  tokenizer_config:\n    add_bos_token: true", 5, "`add_bos`"),
        ("output:\n  tokenizer_config:\n    tokenizer_class: LlamaTokenizer", 5, "only with"),
        ("output:\n  chat_template: chatml", 4, "<|im_start|>"),
        ("output:\n  formats: [sentencepiece]", 4, "would not be exact"),
        ("superwords: {merges: 45}", 3, "room for 44"),
        ("base: {tokenizer: x/y.json, scripts: [Klingon]}", 3, "not a Unicode script"),
        ("name: !!python/object:os.system x", 3, "YAML tag"),
        ("name: " + "[" * 5000, 3, "levels deep"),
        ("---\nname: x", 3, "second YAML document"),
    ],
)
def test_a_fault_gets_its_line_and_a_fix(check, text, line, mend):
    outcome = check(HEAD + text + "\n")
    assert outcome.status == 2
    assert f"r.yaml:{line}: " in outcome.err
    assert mend in outcome.err


@pytest.mark.parametrize(
    ("text", "mend"),
    [
        ("", "tok-train init"),
        ("corpus: a.txt", "vocab_size: this key is required"),
        ("vocab_size: 300", "corpus: this key is required"),
        ("vocab_size: 48,000\ncorpus: a.txt", "48_000"),
        ("vocab_size: 300\ncorpus: b*.txt", "r.yaml:2: corpus.0.path: b*.txt matches no files"),
        ("vocab_size: 300\ncorpus: {path: a.txt, share: 0.5}", "add up to 1"),
        ("vocab_size: 300\ncorpus: {path: a.txt, limit: lots}", "500MB"),
        ("#" * 2_000_001, "at most 2,000,000 bytes"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "more than 200,000 values",
        ),
    ],
    ids=range(9),
)
def test_other_faults(check, text, mend):
    outcome = check(text)
    assert outcome.status == 2
    assert mend in outcome.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_traps_get_the_intended_meaning(check, encoding):
    text = (
        "name: 2024-01-02\r\nvocab_size: 48_000\r\ncorpus: a.txt\r\nnormalizer: none\r\n"
        "special_tokens: [<|pad|>, null, no]\r\nadded_tokens: [007, 1.50, {content: 0, id: 010}]"
    )
    assert check(text, encoding=encoding).status == 0
    recipe, _ = load_recipe("r.yaml")
    assert (recipe.name, recipe.vocab_size) == ("2024-01-02", 48000)
    assert [token.content for token in recipe.special_tokens[0].tokens] == ["<|pad|>", "null", "no"]
    assert [(t.content, t.id) for t in recipe.added_tokens] == [
        ("007", None),
        ("1.50", None),
        ("0", 10),
    ]


def test_paths_follow_the_recipe_and_those_of_set_follow_the_working_folder(cli, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/r.yaml").write_text("vocab_size: 256\ncorpus: a.txt\noutput: {dir: made}")
    (tmp_path / "in/a.txt").write_text("one\n")
    (tmp_path / "a.txt").write_text("two\nlines\n")

    def source(folder, *settings):
        assert cli("in/r.yaml", "--force", *(f"--set={one}" for one in settings)).status == 0
        entry = read_json(f"{folder}/manifest.json")["sources"][0]
        return entry["bytes"], entry["documents"]

    assert source("in/made", "corpus.documents=line") == (4, 1)
    assert source("here", "corpus=a.txt", "output.dir=here") == (10, 1)
    assert source("in/made", "corpus=a.txt", "corpus.0.documents=line") == (10, 2)


@pytest.mark.parametrize(
    "setting", ["vocab_size=x", "model.alphabt=bytes", "vocab_size", "corpus.5.limit=1"]
)
def test_a_wrong_setting_is_blamed_on_the_flag(check, setting):
    outcome = check(HEAD, "--set", setting)
    assert (outcome.status, outcome.err[:12]) == (2, "error: --set")


def test_check_prints_the_layout_and_the_files(check):
    blocks = "special_tokens: [{tokens: <s>}, {at: end, reserve: {pattern: '<{i}>', count: 9}}]"
    rows = [line.split()[:3] for line in check(HEAD + blocks).out.splitlines()]
    assert rows[3:7] == [
        ["0", "1", "special"],
        ["1..256", "256", "alphabet"],
        ["257..290", "34", "learned"],
        ["291..299", "9", "reserved"],
    ]
    assert "a.txt: 1 file, 2.1 kB" in check(HEAD).out


def test_check_does_not_run_a_generator(check):
    Path("g.py").write_text("open('ran', 'w')\ndef texts(): yield 'a'")
    assert (
        "runs this Python code" in check("vocab_size: 300\ncorpus: {generator: 'g.py:texts'}").out
    )
    assert not Path("ran").exists()


def test_check_warns_of_cut_vowel_signs_only_where_they_are_cut(check):
    assert check(HEAD + "pre_tokenizer: llama3").err == ""
    Path("a.txt").write_text("यह किताब है", encoding="utf-8")
    assert "vowel sign" in check(HEAD + "pre_tokenizer: llama3").err
    assert check(HEAD).err == ""


def test_a_possessive_count_is_refused_with_both_spellings():
    recipe = {"vocab_size": 262, "pre_tokenizer": {"split": r"\p{N}{1,3}+"}}
    with pytest.raises(tok_train.RecipeError, match=r"X\{1,3\} for .* \(\?:X\{1,3\}\)\+ for"):
        tok_train.train(recipe, ["1234567"])


def test_a_recipe_may_be_an_object_and_the_manifest_s_recipe_trains_again(tmp_path):
    (tmp_path / "a.txt").write_text(ENGLISH)
    recipe = tok_train.Recipe(
        vocab_size=300, corpus=str(tmp_path / "a.txt"), special_tokens=["<s>"]
    )
    first = tok_train.train(recipe)
    assert tok_train.train(first.manifest["recipe"]).manifest == first.manifest


def test_init_writes_a_valid_recipe_and_keeps_an_existing_one(cli, tmp_path):
    assert cli("init").status == 0
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.txt").write_text("a")
    assert cli("check", "recipe.yaml").status == 0
    assert cli("init", "chat").status == cli("init", "nonsense", "-o", "b.yaml").status == 2


@pytest.mark.parametrize("command", [["--help"], ["init"]])
def test_light_commands_load_no_heavy_library(cli, command):
    code = (
        f"import sys; from tok_train.cli.app import run; assert run({command}) == 0; "
        "assert not {'llvmlite', 'datasets', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_check_reads_the_start_of_the_corpus(check):
    Path("a.jsonl").write_text('{"domain": "news", "translation": {"en": "Rain is expected."}}\n')
    outcome = check(HEAD, "--set", "corpus=*.jsonl")
    assert outcome.status == 1
    assert "or 'translation.en'" in outcome.err
    Path("a.jsonl").write_text('{"body": "Rain is expected.", "meta": {"topic": "weather"}}\n')
    assert check(HEAD, "--set", "corpus=*.jsonl").status == 0


def test_a_misspelt_command_is_named(cli):
    assert "Did you mean `verify`?" in cli("verfy", "out").err


def test_file_names_are_not_taken_for_texts(check):
    with pytest.raises(tok_train.RecipeError, match="names of files"):
        tok_train.train({"vocab_size": 256}, ["a.txt"])


def test_a_long_text_that_is_aliased_many_times_is_refused(cli, tmp_path):
    config = f"{{a: &s {'x' * 10**5}, b: [{','.join(['*s'] * 5000)}]}}"
    (tmp_path / "r.yaml").write_text(f"vocab_size: 600\noutput: {{tokenizer_config: {config}}}")
    outcome = cli("check", "r.yaml")
    assert (outcome.status, "alias" in outcome.err) == (2, True), outcome.err[:300]
