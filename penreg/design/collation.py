"""The order in which R sorts text in an English locale."""

import unicodedata

_PUNCTUATION = {mark: chr(at + 1) for at, mark in enumerate("\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$")}
_COLLATION = str.maketrans(_PUNCTUATION | {"œ": "oe", "æ": "ae", "ø": "o", "ł": "l"})


def english_order(text: str) -> tuple[str, str, str]:
    """Letters first, then accents, then case with lower before upper. Punctuation precedes digits."""
    if text.isascii():
        return (lower := text.lower()).translate(_COLLATION), lower, text.swapcase()
    spelled = unicodedata.normalize("NFD", text.casefold())
    bare = "".join(c for c in spelled if not unicodedata.combining(c))
    return (
        bare.translate(_COLLATION),
        spelled.replace("\u0300", "\u0302").replace("\u0301", "\u0300"),
        text.swapcase(),
    )
