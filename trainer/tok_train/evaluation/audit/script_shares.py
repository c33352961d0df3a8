"""How a vocabulary is shared among writing systems."""

from collections import Counter
from collections.abc import Mapping

from tokenizers import Regex
from tokenizers.normalizers import Replace

from tok_train.evaluation.audit.results import ScriptShare
from tok_train.runtime.arrays import Int64s
from tok_train.tokenizer.characters import is_partial

# Unicode's names, which `base.scripts` takes too.
_SCRIPTS = """
    Latin Cyrillic Greek Armenian Georgian Hebrew Arabic Thaana Ethiopic Devanagari Bengali Gurmukhi
    Gujarati Oriya Tamil Telugu Kannada Malayalam Sinhala Thai Lao Tibetan Myanmar Khmer Mongolian
    Han Hiragana Katakana Hangul
"""


def script_shares(texts: Mapping[int, bytes], counts: Int64s) -> dict[str, ScriptShare]:
    """A token belongs to the script of its first character that has one. `texts` is by id."""
    whole = {id_: data.decode(errors="ignore") for id_, data in texts.items()}
    script_of = _scripts_of("".join(set("".join(whole.values()))))
    sizes: Counter[str] = Counter()
    uses: Counter[str] = Counter()
    count_of = counts.tolist()
    for id_, text in whole.items():
        script = next(filter(None, map(script_of.get, text)), None) or _other_group(texts[id_])
        sizes[script] += 1
        uses[script] += count_of[id_]
    return {
        script: ScriptShare(size, size / len(texts), uses[script] / max(uses.total(), 1))
        for script, size in sizes.most_common()
    }


def _scripts_of(characters: str) -> dict[str, str]:
    # Python's own Unicode data has no scripts.
    def matching(character_class: str) -> str:
        return str(Replace(Regex(f"[^{character_class}]+"), "").normalize_str(characters))

    scripts = dict.fromkeys(matching(r"\p{L}&&\P{Common}"), "other scripts")
    for script in _SCRIPTS.split():
        scripts |= dict.fromkeys(matching(rf"\p{{{script}}}"), script)
    return scripts


def _other_group(data: bytes) -> str:
    if is_partial(data):
        return "partial characters"
    if data.isspace():
        return "whitespace"
    return "digits" if data.strip().isdigit() else "symbols"
