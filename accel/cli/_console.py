"""Spelling characters that the console's encoding lacks."""

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_SYMBOLS = str.maketrans({"π": "pi", "·": "*"})


def in_ascii(error: UnicodeError) -> tuple[str, int]:
    """A codec error handler: `x²` becomes `x^2`, and anything unknown its Python escape."""
    assert isinstance(error, UnicodeEncodeError)
    character, before = error.object[error.start], error.object[error.start - 1 : error.start]
    spelled = character.translate(_SYMBOLS)
    if ord(character) in _SUPERSCRIPTS:
        starts_power = before.translate(_SUPERSCRIPTS) == before
        spelled = ("^" if starts_power else "") + character.translate(_SUPERSCRIPTS)
    return spelled.encode("ascii", "backslashreplace").decode(), error.start + 1
