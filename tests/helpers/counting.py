"""Shared by the tests of counting."""

from helpers.training import random_text, read_json

LARGE = random_text(700_000, 150_000)


def merges_in(folder):
    return read_json(f"{folder}/tokenizer.json")["model"]["merges"]
