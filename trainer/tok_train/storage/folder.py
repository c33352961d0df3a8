"""A tokenizer.json together with the files beside it that name its tokens."""

from functools import cached_property
from pathlib import Path

from tok_train.formats.registry import FORMATS
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json, read_json
from tok_train.storage.locating import StoredTokenizer, open_tokenizer
from tok_train.storage.manifest import FORMAT_VERSION, MANIFEST
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.finished import Vocabulary, roles_of

TOKENIZER = "tokenizer.json"
CONFIG = "tokenizer_config.json"
ADDED_TOKENS = "added_tokens.json"
SPECIALS_MAP = "special_tokens_map.json"
# These describe a model's weights, so they are read but never edited.
MODEL_CONFIGS = ("config.json", "generation_config.json")
# JSON files that may hold roles, lists of tokens and chat templates.
SETTINGS = (CONFIG, SPECIALS_MAP, "chat_template.json")
KNOWN_FILES = (
    TOKENIZER,
    ADDED_TOKENS,
    MANIFEST,
    "chat_template.jinja",
    "new_tokens.json",
    *SETTINGS,
    *(name for extra in FORMATS.values() for name in extra.FILES),
)


class Bundle:
    def __init__(self, stored: StoredTokenizer) -> None:
        self.reference = stored.reference
        self.path = stored.path
        self.folder = stored.path.parent
        self.vocabulary = Vocabulary(stored.document)

    @classmethod
    def open(cls, reference: str) -> "Bundle":
        return cls(open_tokenizer(reference))

    def has(self, name: str) -> bool:
        """The files beside a tokenizer of another file name are not its own."""
        return self.path.name == TOKENIZER and (self.folder / name).is_file()

    def json(self, name: str) -> Json:
        return read_json(self.folder / name) if self.has(name) else {}

    @cached_property
    def manifest(self) -> Json:
        """Empty if there is none, or if manifest.json is some other program's."""
        manifest = self.json(MANIFEST)
        if "special_token_ids" not in manifest:
            return {}
        if (version := manifest.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise TokTrainError(
                f"{self.folder / MANIFEST}: has format_version {version}, and this tok-train "
                f"reads {FORMAT_VERSION}. Upgrade tok-train."
            )
        for key in ("special_token_ids", "reserved_free", "files"):
            mapping_at(manifest, key, self.folder / MANIFEST)
        return manifest

    @cached_property
    def config(self) -> Json:
        """tokenizer_config.json, with the roles and templates that other files add to it."""
        config = self.json(CONFIG)
        mapping_at(config, "added_tokens_decoder", self.folder / CONFIG)
        roles = roles_of(self.json(SPECIALS_MAP)) | roles_of(config)
        templates = templates_in(self.json("chat_template.json")) | templates_in(config)
        for name, text in self.template_files.items():
            templates["default" if name == "chat_template.jinja" else Path(name).stem] = text
        named = {f"{role}_token": token for role, token in roles.items()}
        return config | named | {"chat_template": templates}

    @cached_property
    def template_files(self) -> dict[str, str]:
        more = sorted((self.folder / "additional_chat_templates").glob("*.jinja"))
        names = ["chat_template.jinja", *(f"{path.parent.name}/{path.name}" for path in more)]
        return {name: self._text(name) for name in names if self.has(name)}

    def _text(self, name: str) -> str:
        try:
            return (self.folder / name).read_bytes().decode()
        except UnicodeDecodeError:
            raise TokTrainError(f"{self.folder / name}: is not UTF-8. Save it so.") from None

    @property
    def title(self) -> str:
        if name := self.manifest.get("name"):
            return str(name)
        place = Path(self.reference).expanduser().absolute()
        return place.parent.name if place.name == TOKENIZER else place.name.removesuffix(".json")

    @property
    def formats(self) -> list[str]:
        return [name for name, extra in FORMATS.items() if any(map(self.has, extra.FILES))]


def mapping_at(content: Json, key: str, path: Path) -> None:
    if not isinstance(content.get(key, {}), dict):
        raise TokTrainError(f"{path}: {key} is no JSON object. Restore it from its source.")
