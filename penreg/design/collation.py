"""The order in which R sorts text in an English locale."""

import unicodedata

_PUNCTUATION = {mark: chr(at + 1) for at, mark in enumerate("\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$")}
_COLLATION = str.maketrans(_PUNCTUATION | {"œ": "oe", "æ": "ae", "ø": "o", "ł": "l"})


def english_order(text: str) -> tuple[str, str, str]:
    """Letters first, then accents, then case with lower before upper. Punctuation precedes digits."""
    spelled = unicodedata.normalize("NFD", text.casefold())
    bare = spelled if spelled.isascii() else "".join(c for c in spelled if not unicodedata.combining(c))
    return (
        bare.translate(_COLLATION),
        spelled.replace("\u0300", "\u0302").replace("\u0301", "\u0300"),
        text.swapcase(),
    )
