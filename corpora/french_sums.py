"""The addition table from 0+0 to 999+999, in French words with the traditional hyphens."""

from collections.abc import Iterator

SMALL = (  # noqa: SIM905
    "zéro un deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze seize "
    "dix-sept dix-huit dix-neuf"
).split()
TENS = {20: "vingt", 30: "trente", 40: "quarante", 50: "cinquante", 60: "soixante"}


def spell(number: int) -> str:
    """Up to 1999."""
    if number < 20:
        return SMALL[number]
    if number < 80:
        tens = min(number // 10 * 10, 60)
        rest = number - tens
        joint = " et " if rest in (1, 11) else "-"
        return TENS[tens] + (joint + spell(rest) if rest else "")
    if number < 100:
        return "quatre-vingts" if number == 80 else f"quatre-vingt-{spell(number - 80)}"
    if number < 1000:
        hundreds, rest = divmod(number, 100)
        head = "cent" if hundreds == 1 else f"{spell(hundreds)} cent{'' if rest else 's'}"
    else:
        head, rest = "mille", number - 1000
    return f"{head} {spell(rest)}" if rest else head


def lines() -> Iterator[str]:
    words = [spell(number) for number in range(1999)]
    for a in range(1000):
        for b in range(1000):
            yield f"{words[a]}+{words[b]}={words[a + b]}\n"
