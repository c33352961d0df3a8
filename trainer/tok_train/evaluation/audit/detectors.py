"""Finds the tokens of each kind of finding, from their counts and documents in a corpus."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from tok_train.evaluation.audit.results import AuditedToken, AuditFinding, AuditResult, FindingKind
from tok_train.evaluation.audit.script_shares import script_shares
from tok_train.evaluation.audit.secrets import SecretFinder
from tok_train.evaluation.comparison import Measurement
from tok_train.evaluation.corpus_stats import CorpusStats
from tok_train.evaluation.token_documents import ENOUGH_DOCUMENTS, NEIGHBOURS, PASSAGE_TOKENS, Place
from tok_train.runtime.redaction import redacted
from tok_train.runtime.secrets import KEY, masked
from tok_train.runtime.text import counted
from tok_train.tokenizer.affixes import CONTINUES, ENDS
from tok_train.tokenizer.characters import mixes_characters

# A token that occurs less often than this is rare.
_RARE_BELOW = 10
# A corpus with fewer documents is too small to judge `few_documents` on.
_FEWEST_DOCUMENTS = 20
# If documents are this long on average, `max_repeats` caps the ordinary words too.
_LONG_DOCUMENT_BYTES = 100_000
_LONGEST_RUN = 16
_RUN = re.compile(r"(.{1,4}?)\1+", re.DOTALL)
_CONTEXT_CHARACTERS = 40
_NUMBER_RANGES = range(10, 100), range(100, 1000)
# If a larger share of the tokens or of the trained bytes is missing, this is not the training text.
_MOST_MISSING = 0.1
# A token this long is reported as part of a secret by itself; a shorter one only among others.
_LONG_SECRET_PART = 8
_SECRET_CHARACTERS = string.ascii_letters + string.digits + "_-.+@"


class _Description(NamedTuple):
    # Completes "12 tokens ...".
    summary: str
    keys: list[str]
    advice: str


_DESCRIPTIONS: dict[FindingKind, _Description] = {
    "secrets": _Description(
        "from what looks like a key or an address",
        ["max_repeats"],
        "They are masked here, but anyone with the tokenizer can read them, as with `show --ids`. "
        "Remove the text from the corpus. If few documents hold it, `max_repeats` on its source "
        "keeps it out too.",
    ),
    "few_documents": _Description(
        f"repeated in fewer than {ENOUGH_DOCUMENTS} documents",
        ["max_repeats", "vocab_size"],
        "Set `max_repeats: 4` on the source, so that no document earns a token by repetition. "
        "That can cost code 5% more tokens, so compare both in a `sweep`. For those that stay, add "
        "text or lower `vocab_size`. But a file that holds a whole language is no repetition: give "
        "it `documents: paragraph` or `line` first.",
    ),
    "missing_numbers": _Description(
        "missing among the numbers up to 999",
        ["required_tokens", "digits"],
        "Fill the gaps with `required_tokens: [{numbers: [0, 999]}]`, or set `digits: single`.",
    ),
    "unused": _Description(
        "that the corpus never produces",
        ["share", "weight", "mixing.temperature", "vocab_size"],
        "A model trained on this text never learns these. Match the `share`, `weight` or "
        "`mixing.temperature` of the sources to that text, or lower `vocab_size`.",
    ),
    "rare": _Description(
        f"that the corpus has fewer than {_RARE_BELOW} times",
        ["model.min_word_count", "vocab_size"],
        "Raise `model.min_word_count`, or lower `vocab_size`.",
    ),
    "long_runs": _Description(
        f"with a run of over {_LONGEST_RUN} characters",
        ["model.max_token_length"],
        "Set `model.max_token_length`. Runs of spaces are worth keeping for code.",
    ),
    "partial_characters": _Description(
        "with part of a character and other text",
        ["model.whole_characters"],
        "Set `model.whole_characters: true`.",
    ),
    "steps": _Description(
        "little used, but needed to build longer tokens",
        [],
        "BPE needs these, and no key removes them.",
    ),
}
# For tokens from a few long documents, where `max_repeats` would flatten the count of every word.
_FROM_LONG_DOCUMENTS = _DESCRIPTIONS["few_documents"]._replace(
    keys=["documents"],
    advice="Most are from a corpus of few or long documents, such as a language in one file, so "
    "they may be its ordinary words. Set `documents: paragraph` or `line` on that source, or give "
    "`--documents`, and audit again.",
)
# Only the training text tells what these kinds mean for the recipe.
KINDS_OF_USE = ("few_documents", "unused", "rare", "steps")
_ON_OTHER_TEXT = (
    "This is not all the training text, which may well use these. Before you change the recipe, "
    "audit with --recipe."
)


class Auditor:
    """Audits the learned tokens of a `measurement` that was made with `follows_documents`."""

    def __init__(self, measurement: Measurement) -> None:
        assert measurement.documents
        self._measurement = measurement
        self._tokenizer = tokenizer = measurement.tokenizer
        self._documents = measurement.documents
        self._bytes = tokenizer.token_bytes
        self._counts: list[int] = measurement.total_counts().tolist()
        ids = [id_ for id_, kind in tokenizer.kinds.items() if kind == "learned"]
        texts = ((id_, self._bytes[id_]) for id_ in ids)
        # By id, the longest first, which is also the worst first for most kinds.
        self.learned = dict(sorted(texts, key=lambda item: -len(item[1])))
        # By id, the count and the documents of the token plus all longer tokens built on it.
        self._total_counts = list(self._counts)
        self._total_documents = {id_: set(keys) for id_, keys in self._documents.keys.items()}
        self._credit_parts()
        # True if only the affixes tell where the text had a space, as with CLIP and BERT.
        self._drops_spaces = tokenizer.has_affixes and not any(
            b" " in self._bytes[id_] for id_ in measurement.encode("a a")
        )
        # A complete range of numbers is taken to be deliberate, however few documents use it.
        self._intended: set[int | None] = set()
        for numbers in _NUMBER_RANGES:
            if None not in (number_ids := list(map(self._id_of_number, numbers))):
                self._intended.update(number_ids)
        # For each token from few documents: how many such tokens surround its first occurrence.
        local = dict.fromkeys(filter(self._is_from_few_documents, self.learned)).keys()
        self._density = {
            id_: len(local & self._documents.surroundings[id_].tolist()) for id_ in local
        }

        self._texts = {id_: data.decode(errors="ignore") for id_, data in self.learned.items()}
        self.finder = SecretFinder(self._texts.values())

    def result(self, corpora: list[CorpusStats]) -> AuditResult:
        """The findings on all the corpora together. `corpora` is what `compare` returned."""
        documents, size = sum(one.documents for one in corpora), sum(one.bytes for one in corpora)
        passages = sum(self._counts) // PASSAGE_TOKENS
        has_enough_documents = max(documents, passages) >= _FEWEST_DOCUMENTS
        found: dict[FindingKind, list[AuditedToken]] = {
            "secrets": [self._token(id_, with_place=True) for id_ in self._secrets],
            "few_documents": self._from_few_documents() if has_enough_documents else [],
            "missing_numbers": list(self._missing_numbers()),
            **self._little_used(),
            "long_runs": self._long_runs(),
            "partial_characters": self._partial_characters(),
        }
        manifest = self._measurement.folder.manifest
        trained_on = sum(one.get("bytes", 0) for one in manifest.sources) if manifest else 0
        unused = len(found["unused"]) / max(len(self.learned), 1)
        covers = unused <= _MOST_MISSING and size >= (1 - _MOST_MISSING) * trained_on
        descriptions = dict(_DESCRIPTIONS)
        if not covers:
            for kind in ("few_documents", "unused", "rare"):
                descriptions[kind] = descriptions[kind]._replace(keys=[], advice=_ON_OTHER_TEXT)
        elif self._are_mostly_from_long_documents(found["few_documents"], corpora):
            descriptions["few_documents"] = _FROM_LONG_DOCUMENTS
        findings = [
            AuditFinding(kind, f"{counted(len(tokens), 'token')} {summary}", keys, advice, tokens)
            for kind, (summary, keys, advice) in descriptions.items()
            if (tokens := found[kind])
        ]
        # A good vocabulary has none of these kinds.
        warned_of = ("secrets", "missing_numbers", "few_documents" if covers else None)
        warnings = [f"{each.summary}." for each in findings if each.kind in warned_of]
        if has_key := any(self._secrets.values()):
            warnings.append("the tokens hold a secret key. Revoke it, and train without it.")
        if not has_enough_documents:
            warnings.append(
                f"the corpus has {counted(documents, 'document')}, too few to tell which tokens "
                "come from only some. Give more text, or `--documents paragraph` or `line`."
            )
        return AuditResult(
            tokenizer=self._measurement.name,
            learned_tokens=len(self.learned),
            bytes=size,
            documents=documents,
            ok=not has_key,
            covers_vocabulary=covers,
            findings=findings,
            scripts=script_shares(self.learned, self._measurement.total_counts()),
            warnings=warnings,
        )

    def _credit_parts(self) -> None:
        tokenizer, counts, documents = self._tokenizer, self._total_counts, self._total_documents
        merges = tokenizer.merge_ids
        lengths = np.array([len(tokenizer.tokens[id_]) for id_ in merges[:, 2].tolist()], np.int64)
        for left, right, whole in merges[np.argsort(-lengths, kind="stable")].tolist():
            for part in (left, right) if counts[whole] else ():
                counts[part] += counts[whole]
                if len(documents.setdefault(part, set())) < ENOUGH_DOCUMENTS:
                    documents[part] |= documents[whole]

    def _token(self, id_: int, with_place: bool = False) -> AuditedToken:
        text = self.learned[id_].decode(errors="backslashreplace")
        text = masked(text) if id_ in self.hidden else text
        if not with_place or id_ not in self._documents.places:
            return AuditedToken(id_, text, self._counts[id_])
        source, document = self._documents.places[id_]
        place = f"{redacted(source)}, document {document:,}"
        return AuditedToken(id_, text, self._counts[id_], place, self._context(id_))

    def _context(self, id_: int) -> str:
        """The line around the token's first occurrence, with its secrets masked."""
        before, after = self._surroundings(id_)
        # A secret that the surroundings cut short would not be recognized.
        first, last = self._documents.surroundings[id_, [0, -1]]
        before = before.lstrip(_SECRET_CHARACTERS) if first >= 0 else before
        after = after.rstrip(_SECRET_CHARACTERS) if last >= 0 else after
        before, text = before.rpartition("\n")[2], self._texts[id_]
        line = self.finder.hide(before + text + after.partition("\n")[0])
        if id_ in self.hidden:
            line = line.replace(text, masked(text))
        start = len(self.finder.hide(before))
        return line[max(start - _CONTEXT_CHARACTERS, 0) : start + len(text) + _CONTEXT_CHARACTERS]

    def _surroundings(
        self, id_: int, left: int = NEIGHBOURS, right: int = NEIGHBOURS
    ) -> tuple[str, str]:
        """The text of the `left` tokens before, and `right` after, the token's first occurrence."""
        row = self._documents.surroundings[id_, NEIGHBOURS - left : NEIGHBOURS + 1 + right].tolist()
        texts = [self._bytes[one] if one >= 0 else b"" for one in row]
        gaps = [b" " * self._has_space_between(*pair) for pair in pairwise(row)]
        before = b"".join(map(add, texts[:left], gaps[:left]))
        after = b"".join(map(add, gaps[left:], texts[left + 1 :]))
        return before.decode(errors="ignore"), after.decode(errors="ignore")

    def _has_space_between(self, first: int, second: int) -> bool:
        if not self._drops_spaces or first < 0 or second < 0:
            return False
        affixes, tokens = self._tokenizer.affixes, self._tokenizer.tokens
        if affixes.suffix:
            return bool(affixes.parse(tokens[first])[1] & ENDS)
        return not affixes.parse(tokens[second])[1] & CONTINUES

    def _id_of_number(self, number: int) -> int | None:
        ids = self._tokenizer.ids
        return ids.get(f"{number}{self._tokenizer.suffix}", ids.get(f"{number}"))

    def _is_from_few_documents(self, id_: int) -> bool:
        return (
            self._counts[id_] >= _RARE_BELOW
            and len(self._total_documents[id_]) < ENOUGH_DOCUMENTS
            and id_ not in self._intended
        )

    def _recurring_passages(self) -> Iterator[tuple[int, str, str]]:
        """Each id, with the context before and after it that is equal in its first documents."""
        recurs = self._documents.recurs
        lefts, rights = (
            np.logical_and.accumulate(side, axis=1).sum(axis=1).tolist()
            for side in (recurs[:, NEIGHBOURS - 1 :: -1], recurs[:, NEIGHBOURS + 1 :])
        )
        for id_ in self.learned.keys() - self._density.keys() - self._intended:
            count, left, right = self._counts[id_], lefts[id_], rights[id_]
            # Skip a token that mostly occurs inside longer tokens: it was learned to build them.
            if left + right and count >= _RARE_BELOW and 2 * count > self._total_counts[id_]:
                yield id_, *self._surroundings(id_, left, right)

    def _secrets_around(self, id_: int, before: str, after: str, overlap: int = 3) -> list[str]:
        """The secrets that have at least `overlap` characters in the token."""
        start, end = len(before), len(before) + len(self._texts[id_])
        found = self.finder.find(before + self._texts[id_] + after)
        return [one[0] for one in found if min(end, one.end()) - max(start, one.start()) >= overlap]

    @cached_property
    def _secrets(self) -> dict[int, bool]:
        """The ids of secret tokens, the worst first, and whether each is from a key of known form.

        Each token is checked in its context too: pre-tokenizers cut keys into harmless parts.
        """
        texts = self._texts
        in_context = {
            id_: secrets
            for id_, density in self._density.items()
            if (density > 2 or len(texts[id_]) >= _LONG_SECRET_PART)
            and (secrets := self._secrets_around(id_, *self._surroundings(id_)))
        }
        # A key that many documents hold is found by tokens that always have the same context.
        parts: dict[Place, dict[int, list[str]]] = defaultdict(dict)
        for id_, before, after in self._recurring_passages():
            if secrets := self._secrets_around(id_, before, after):
                parts[self._documents.places[id_]][id_] = secrets
        for some in parts.values():
            if len(some) > 1 or len(texts[min(some)]) >= _LONG_SECRET_PART:
                in_context |= some
        found = [id_ for id_ in texts if id_ in in_context or self.finder.holds_one(texts[id_])]
        found.sort(key=lambda id_: (id_ not in in_context, self._counts[id_] < _RARE_BELOW))
        return {id_: any(map(KEY.search, [texts[id_], *in_context.get(id_, ())])) for id_ in found}

    @cached_property
    def hidden(self) -> set[int]:
        """The ids whose text is never shown: secrets, their neighbours, and all their parts."""
        tokenizer = self._tokenizer
        hidden = {i for i in self._density if self._secrets_around(i, *self._surroundings(i), 1)}
        hidden.update(self._secrets)
        waiting = list(hidden)
        while waiting:
            merge = tokenizer.first_merge.get(tokenizer.tokens[waiting.pop()])
            parts = set() if merge is None else {tokenizer.ids[p] for p in tokenizer.merges[merge]}
            waiting += parts - hidden
            hidden |= parts
        return hidden

    def _from_few_documents(self) -> list[AuditedToken]:
        """The tokens, grouped by the document of their first occurrence.

        The document with the most such tokens side by side is first: that passage was memorized.
        """
        places = self._documents.places
        densest: Counter[Place] = Counter()
        for id_, density in self._density.items():
            densest[places[id_]] = max(densest[places[id_]], density)
        ids = sorted(self._density, key=lambda id_: (-densest[places[id_]], places[id_]))
        return [self._token(id_, with_place=True) for id_ in ids]

    def _are_mostly_from_long_documents(
        self, tokens: list[AuditedToken], corpora: list[CorpusStats]
    ) -> bool:
        is_long = [
            each.documents < _FEWEST_DOCUMENTS or each.bytes > each.documents * _LONG_DOCUMENT_BYTES
            for each in corpora
        ]
        ids = [token.id for token in tokens if token.id is not None]
        return 2 * sum(is_long[self._documents.first_corpus(id_)] for id_ in ids) > len(ids)

    def _missing_numbers(self) -> Iterator[AuditedToken]:
        """The 2- or 3-digit numbers without a token, if other numbers of that length have one."""
        for numbers in _NUMBER_RANGES:
            missing = [number for number in numbers if self._id_of_number(number) is None]
            if len(missing) < len(numbers):
                yield from (AuditedToken(None, str(number)) for number in missing)

    def _little_used(self) -> dict[FindingKind, list[AuditedToken]]:
        groups: dict[FindingKind, list[AuditedToken]] = {"unused": [], "rare": [], "steps": []}
        for id_ in sorted(self.learned, key=self._counts.__getitem__):
            own, family = self._counts[id_], self._total_counts[id_]
            if own < _RARE_BELOW:
                is_step = family >= _RARE_BELOW or (family and not own)
                groups["steps" if is_step else "rare" if own else "unused"].append(self._token(id_))
        return groups

    def _long_runs(self) -> list[AuditedToken]:
        return [
            self._token(id_)
            for id_, text in self._texts.items()
            if len(text) > _LONGEST_RUN
            and any(len(run[0]) > _LONGEST_RUN for run in _RUN.finditer(text))
        ]

    def _partial_characters(self) -> list[AuditedToken]:
        """The tokens that join part of a character to other text, the most used first."""
        ids = [id_ for id_, data in self.learned.items() if mixes_characters(data)]
        return [self._token(id_) for id_ in sorted(ids, key=lambda id_: -self._counts[id_])]
