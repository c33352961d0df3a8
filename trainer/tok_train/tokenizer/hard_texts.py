"""Texts on which tokenizers, and the programs that load them, tend to disagree."""

from tok_train.tokenizer.finished import FinishedTokenizer

HARD_TEXTS = (
    "Hello, world!",
    "It's 9:41; they'RE late, aren't they? I'LL wait . Don 't .",
    " one leading space",
    "   three leading, two trailing  ",
    "tabs\tand\t\truns      of spaces",
    "line\nfeeds\n\n\nand\r\nreturns\r \n",
    "def f(x):\n    return {'k': x[0] ** -1}  # é\n\n\tpass\n",
    '(a + 511) & ~511 ^ $b | `c` @d \\ "e"',
    "1 12 123 1234 1234567 3.14159 1,000,000 ٣٤٥٦ ½ Ⅷ x²",
    "camelCase HTTPServer snake_case kebab-case a/b/c.txt?q=1&r=%20",
    "Tiếng Việt: BÀI TẬP khó, người Ở ĐÂY",
    "Tie\u0302\u0301ng Vie\u0323\u0302t, cafe\u0301, a\u0301\u0323",
    "Straße İstanbul ǅ ﬁne Ｆｕｌｌ ΣΊΣΥΦΟΣ",
    "Съешь ещё этих БУЛОК",
    "中文，没有空格。日本語のテキスト、カタカナ 한국어 문장",
    "किताब हिन्दी ภาษาไทย தமிழ்",
    "مَرْحَبًا بالعالم שָׁלוֹם \u202eflipped\u202c",
    "👩\u200d👩\u200d👧 🇻🇳 ❤\ufe0f 𝔘𝔫𝔦 𠮷",
    "no\u00a0break\u2003em\u3000wide\u200bzero\u2028line\u0085next\u00adsoft",
    "\ufeffmark \ufffd \ue000 \U0010ffff",
    "nul\x00 bell\x07 \x1b[0m \x1c\x7f\x0b\x0c",
    "<|not a token|> <0x41> <b>bold</b> ## Ġ Ċ",
    "a" * 300 + " " * 70 + "=" * 70,
)


def probe_texts(tokenizer: FinishedTokenizer, most_tokens: int = 2000) -> list[str]:
    """The hard texts, and texts made of tokens from all over this vocabulary."""
    ordinary = tokenizer.ordinary
    chosen = ordinary[:: len(ordinary) // most_tokens + 1]
    words = [text for token in chosen if (text := tokenizer.text_of(token))]
    lines = ("".join(words[start : start + 20]) for start in range(0, len(words), 20))
    return [*HARD_TEXTS, *lines]


def texts_with_added_tokens(tokenizer: FinishedTokenizer) -> list[str]:
    return [f"{token}a {token} b{token}{token}\n" for token in tokenizer.added]
