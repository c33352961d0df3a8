import itertools

from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers.models import BPE

from tok_train.encoding.usefulness import MergeTree
from tok_train.tokenizer.finished import FinishedTokenizer


def tree_of(tokens, merges, **options):
    vocab = {token: id_ for id_, token in enumerate(tokens)}
    model = {"type": "BPE", "vocab": vocab, "merges": merges} | options
    return MergeTree(FinishedTokenizer({"model": model}))


def test_a_removed_tokens_count_goes_to_both_its_parts():
    merges = [["a", "b"], ["b", "a"], ["ab", "ab"]]
    tree = tree_of(["a", "b", "ab", "ba", "abab"], merges)
    assert list(tree.least_useful([0, 0, 0, 5, 3])) == ["abab", "ba", "ab"]
    assert list(tree.least_useful([0, 0, 0, 5, 2])) == ["abab", "ab", "ba"]
    assert list(tree.least_useful([0, 0, 0, 0, 0])) == ["abab", "ba", "ab"]


def test_a_whole_word_without_a_merge_is_judged_by_its_count():
    tree = tree_of(["a", "b", "ab", "ba", "abb"], [["a", "b"], ["b", "a"]], ignore_merges=True)
    assert tree.unreachable == set()
    assert list(tree.least_useful([0, 0, 0, 1, 9])) == ["ba", "abb", "ab"]


def test_text_that_looks_like_an_affix_is_still_reachable():
    merges = [["#", "###"], ["##", "##a"], ["a", "###"]]
    tree = tree_of(["#", "a", "###", "##a", "##", "a#"], merges, continuing_subword_prefix="##")
    assert (tree.unreachable, tree.parts[4]) == (set(), [0, 2])


WORDS = ["".join(word) for n in (2, 3, 4) for word in itertools.product("ab", repeat=n)]


@settings(max_examples=30)
@given(st.sets(st.sampled_from(WORDS), min_size=6).map(sorted), st.randoms(use_true_random=False))
def test_every_token_that_remains_is_reached_however_many_merges_spell_it(words, chance):
    tokens = ["a", "b", *words]
    merges = [pair for pair in itertools.product(tokens, repeat=2) if "".join(pair) in tokens]
    chance.shuffle(merges)
    tree = tree_of(tokens, merges)

    def reached(kept):
        usable = [pair for pair in merges if {*pair, "".join(pair)} <= kept]
        model = BPE({token: tokens.index(token) for token in kept}, usable)
        return {token for token in kept if len(model.tokenize(token)) == 1}

    kept = set(tokens)
    assert kept - reached(kept) == tree.unreachable
    for token in tree.least_useful([chance.randrange(4) for _ in tokens]):
        kept.remove(token)
        assert reached(kept) >= kept - tree.unreachable
    assert kept == {"a", "b"}
