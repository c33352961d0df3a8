from itertools import product

import pytest

from tok_train.tokenizer.characters import is_partial, mixes_characters


@pytest.mark.parametrize(
    ("token", "partial", "mixed"),
    [
        (b"the", False, False),
        (" 中文".encode(), False, False),
        (b"\xe4", True, False),
        (b"\xff", True, False),
        (b"\xe4\xb8", True, False),
        (b"\xb8\xad", True, False),
        (b"\xf0\x9f\x98", True, False),
        (b" \xe4", True, True),
        (b"\xad\xe4", True, True),
        (b"\xe4\xb8\xad\xe6", True, True),
        (b"\x80\x80\x80\x80", True, True),
    ],
)
def test_by_hand(token, partial, mixed):
    assert (is_partial(token), mixes_characters(token)) == (partial, mixed)


def test_agrees_with_the_parts_of_real_characters():
    inside = set()
    for code in (*range(0x80, 0xD800), *range(0xE000, 0x110000)):
        data = chr(code).encode()
        inside.update((data[:2], data[:3], data[1:3], data[1:], data[2:]))
    edges = [0x20, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC2, 0xE0, 0xED, 0xF0, 0xF4]
    for token in map(bytes, (*product(range(256), repeat=2), *product(range(256), edges, edges))):
        assert mixes_characters(token) == (is_partial(token) and token not in inside), token
