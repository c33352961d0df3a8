"""How the bytes of a token relate to UTF-8 characters."""

import re

# A single byte, the start of one character, or its middle or end (Unicode, table 3-7).
_WITHIN_ONE_CHARACTER = re.compile(
    rb"[\x80-\xff]"
    rb"|\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f]"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]?"
    rb"|[\x80-\xbf]{2,3}"
)


def is_partial(token: bytes) -> bool:
    """Whether `token` is anything but whole UTF-8 characters."""
    try:
        token.decode()
    except UnicodeDecodeError:
        return True
    return False


def mixes_characters(token: bytes) -> bool:
    """Whether `token` holds a part of a character and also something outside that character.

    `中` is E4 B8 AD. E4 B8 and B8 AD stay inside it; 20 E4 and AD E4 do not.
    """
    return is_partial(token) and not _WITHIN_ONE_CHARACTER.fullmatch(token)
