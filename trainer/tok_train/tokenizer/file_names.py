"""The names of the files in a tokenizer's folder. Each format adds its own."""

TOKENIZER = "tokenizer.json"
CONFIG = "tokenizer_config.json"
ADDED_TOKENS = "added_tokens.json"
SPECIALS_MAP = "special_tokens_map.json"
TEMPLATE = "chat_template.jinja"
TEMPLATE_JSON = "chat_template.json"
MORE_TEMPLATES = "additional_chat_templates/*.jinja"
MANIFEST = "manifest.json"
MODEL_CARD = "README.md"
# The page that `--html` writes has this near its start.
PAGE_MARK = b'<meta name="generator" content="tok-train">'
# Written by `base`, `prune` and `export`.
NEW_TOKENS = "new_tokens.json"
ID_MAP = "old_to_new_ids.json"
EXPORT_RECORD = "export_record.json"

# The JSON files that may hold roles, lists of tokens and chat templates.
SETTINGS = (CONFIG, SPECIALS_MAP, TEMPLATE_JSON)
# These describe a model. A tokenizer has the second only to name its stop tokens.
MODEL_CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
MODEL_CONFIGS = (MODEL_CONFIG, GENERATION_CONFIG)
# Tokenizers that are usually not BPE. They are opened so that the error can say what they are.
OTHER_TOKENIZERS = ("spiece.model", "sentencepiece.bpe.model", "vocab.txt")
# Patterns for files that a tokenizer's class may load, and for licences, which every copy keeps.
CLASS_FILES = ("tokenization*.py", "normalizer.json")
LICENCES = ("LICENSE*", "NOTICE*")

STANDARD = (TOKENIZER, ADDED_TOKENS, TEMPLATE, *SETTINGS)
# All that transformers goes by, without the files of other formats.
CORE = (*STANDARD, MORE_TEMPLATES, *MODEL_CONFIGS)
# These say how the tokenizer is loaded, and where it came from. A download needs them too.
DESCRIBING = (MORE_TEMPLATES, MANIFEST, EXPORT_RECORD, *MODEL_CONFIGS)
# These belong to the tokenizer as well, and edits keep them.
ACCOMPANYING = (MODEL_CARD, NEW_TOKENS, *CLASS_FILES, *LICENCES)
# Patterns for the files that hold no ids, or only ids that an edit can rewrite.
REWRITABLE = ("*.jinja", *CLASS_FILES, ADDED_TOKENS, *SETTINGS, *LICENCES)
