"""Random texts, patterns and pipelines, and the comparison of the two paths on them."""

from unittest import mock

from hypothesis import strategies as st

from tok_train.recipe import steps as recipe_steps
from tok_train.recipe.steps import resolve_steps
from tok_train.splitting.pieces import DROPPED, Pieces, Scratch
from tok_train.splitting.regex.lanes import STRIDE
from tok_train.tokenizer.pipeline import Pipeline

FRAGMENTS = [
    *"aAbsStT'ſK \t\n\r/.!_-+=0123٣²é▁ǅʰ中あーя가😀\0\x1c\x85\xa0\u2003\u200d\u3000\ufffd\ue000",
    *"\u0301\u0323\u0328\u0344\u0338\u093c\u094d\u093f\u0958\u1100\u1161\u11a8ﬁΣİÅक\u302e\ufdfa",
    *["  ", "\r\n", "'ll", "'RE", "'r", "12345", "<s>", "<s", "</s>", "<m>", "ab", "word", "WORD"],
]
texts = st.lists(
    st.one_of(st.sampled_from(FRAGMENTS), st.sampled_from(FRAGMENTS), st.characters(codec="utf-8")),
    max_size=30,
).map("".join)
documents = st.lists(texts, max_size=5)


def token(content, normalized=False, **options):
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "special": not normalized}
    return {"content": content, "normalized": normalized} | flags | options


def pipeline(steps, normalizers=(), tokens=()):
    normalizers = resolve_steps("normalizer", list(normalizers))
    # A recipe refuses X{1,3}+, but a base may have it.
    with mock.patch.object(recipe_steps, "check_split", recipe_steps.check_regex):
        return Pipeline(normalizers, resolve_steps("pre_tokenizer", list(steps)), list(tokens))


def split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def replace(content, **pattern):
    return {"type": "Replace", "pattern": pattern, "content": content}


def fast_words(splitter, documents):
    return splitter.split(Pieces.of(documents), Scratch()).words()


def words_across_lanes(splitter, documents, offset):
    """`fast_words`, with the second lane of a regex beginning `offset` bytes into the documents."""
    pieces = Pieces.of(["-" * (STRIDE - offset), *documents])
    pieces.marks[0] |= DROPPED
    return splitter.split(pieces, Scratch()).words()


def reference_words(splitter, documents):
    return [word for words in splitter.words(documents) for word in words]


ATOMS = [
    "a",
    "a",
    "b",
    " ",
    r"\n",
    "é",
    ".",
    r"\s",
    r"\S",
    r"\w",
    "[ab]",
    "[^a]",
    "(?i:a|b)",
    r"\R",
]
ANCHORS = [
    "(?!a)",
    r"(?=\s)",
    r"(?!\S)",
    "(?<=a)",
    "(?<! )",
    *"$^",
    *[r"\z", r"\Z", r"\A", r"\b", r"\B"],
]
REPEATS = [
    "?",
    "*",
    "+",
    "??",
    "*?",
    "+?",
    "?+",
    "*+",
    "++",
    "{2}",
    "{1,3}",
    "{2,}",
    "{,2}",
    "{1,2}?",
    "{2}?",
    "{1,2}+",
    "{0}",
    "{1}",
]
GROUPS = ["(?:", "(?:", "(?:", "(", "(?>", "(?=", "(?!", "(?<=", "(?<!"]
BEHAVIORS = ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


def random_pattern(random, depth=3):
    """A regex in all of the syntax that the kernels run. Oniguruma may reject it."""
    groups = 0

    def item(depth):
        nonlocal groups
        roll = random.random()
        if roll < 0.12:
            return random.choice(ANCHORS)
        if roll < 0.27 and groups:
            body = f"\\{random.randint(1, min(groups, 9))}"
        elif roll < 0.2 + 0.1 * bool(groups):
            groups += 1
            body = f"({random.choice(ATOMS)})\\{min(groups, 9)}"
        elif roll < 0.55 and depth:
            opening = random.choice(GROUPS + ["("] * 2)
            body = f"{opening}{choice(depth - 1)})"
            groups += opening == "("
            if opening[-1] in "=!":
                return body
        else:
            body = random.choice(ATOMS)
        return body + (random.choice(REPEATS) if random.random() < 0.4 else "")

    def choice(depth):
        rows = range(random.choice([1, 1, 2, 3]))
        lengths = (random.choice([1, 1, 1, 1, 2, 2, 2, 3, 3, 0]) for _ in rows)
        return "|".join("".join(item(depth) for _ in range(length)) for length in lengths)

    return choice(random.randint(0, depth)) or "a"
