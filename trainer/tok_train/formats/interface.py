"""What a format implements. Its methods raise Inexact for whatever it cannot express."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from tok_train.formats.exactness import Loader
from tok_train.formats.parts import Hints, Parts
from tok_train.runtime.errors import Inexact
from tok_train.runtime.json_files import Json
from tok_train.runtime.scratch import Files
from tok_train.tokenizer.finished import FinishedTokenizer


@dataclass
class TokenChange:
    """What `reserve` or `rename` does to the tokenizer `before`. No id moves."""

    before: FinishedTokenizer
    # Old name -> new name. The other fields use the new names.
    renamed: dict[str, str] = field(default_factory=dict)
    # New special tokens, with their ids.
    appended: dict[str, int] = field(default_factory=dict)
    # Role -> token.
    roles: dict[str, str] = field(default_factory=dict)
    # Token -> whether it is special from now on.
    special: dict[str, bool] = field(default_factory=dict)

    def new_name(self, token: str) -> str:
        return self.renamed.get(token, token)

    def applied_to_ids(self, ids: Json) -> Json:
        """A mapping of tokens to ids, with the new names and the appended tokens."""
        if not self.renamed:
            return ids | self.appended
        return dict(zip(map(self.renamed.get, ids, ids), ids.values(), strict=True)) | self.appended

    def applied_to_vocab(self, vocab: Json) -> Json:
        """The same for a BPE model's vocabulary, which cannot always take the appended tokens.

        They would leave a gap if earlier added tokens are outside the vocabulary, and with
        ignore_merges, plain text could encode to them. In those cases they stay outside.
        """
        ids = self.applied_to_ids(vocab)
        if len(vocab) == len(self.before.ids) and not self.before.ignore_merges:
            return ids
        return {token: id_ for token, id_ in ids.items() if token not in self.appended}


class Reader:
    """A format that can be imported, if it overrides `recognizes` and `read`."""

    # The usual names of its files, the main one first.
    files: tuple[str, ...]

    def recognizes(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes has this format."""
        return False

    def read(self, path: Path, hints: Hints) -> Parts:
        """The closest tokenizer to a file, with its `differences` from the format's own loader."""
        raise Inexact("this format can only be written")


class Format(Reader, ABC):
    """A format that can be exported. `config` is a tokenizer_config.json, with all the roles."""

    # If False, training with this format and byte fallback keeps NUL out of the alphabet.
    holds_nul = True
    # If False, its user must normalize the text first: see registry.py's `_within_caveats`.
    has_whole_pipeline = True
    # If True, its loader is another program, which only `export` and `verify` run.
    has_external_loader = False

    @abstractmethod
    def render(self, tokenizer: FinishedTokenizer, config: Json, title: str) -> dict[str, bytes]:
        """The content of each of `files`. `title` is the tokenizer's name."""

    @abstractmethod
    def load(self, files: Files, tokenizer: FinishedTokenizer) -> Loader:
        """Open the files in the format's own loader, and check their ids against `tokenizer`."""

    def check(self, tokenizer: FinishedTokenizer, config: Json) -> list[str]:
        """Refuse what the format cannot express, and return caveats: what its user must do.

        Each caveat but a `Note` means other ids for some text, and needs `--inexact`.
        This also runs before training, on a tokenizer that has no merges yet.
        """
        return []

    def edit(self, files: Files, change: TokenChange) -> dict[str, bytes] | None:
        """The files that `change` alters, edited so that what other programs put in them stays.

        With None, the files are rendered again, provided that tok-train wrote them.
        """
        return None

    def is_in(self, files: Files) -> bool:
        return any(name in files for name in self.files)
