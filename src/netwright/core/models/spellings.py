"""The normalised forms under which two spellings of a name or a label count as the same."""

import hashlib
import math
import unicodedata
from collections.abc import Callable

Form = Callable[[str], str | float | None]  # None if a label has no such form.

# In lower case. Among categories some of these can be real values; see `categories`.
MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null"),
    *("(null)", "\\n", "none", "nil", "missing", "(blank)", "?", ".", "..", "-", "--", "---"),
    *("–", "—", "#nv"),
)
TYPOGRAPHY = dict(zip("‘’“”–—", "''\"\"--", strict=True))  # Each sign, and how it is typed.
_TYPED = str.maketrans(TYPOGRAPHY)
_FLAGS = {"true": 1.0, "false": 0.0}


def tidied(text: str) -> str:
    """A name or label without padding, and with accents in one Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """What is left of a name or label when case, padding and typography do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_TYPED).casefold().split())


def _caseless(label: str) -> str | None:
    """Case does not count, except that NA for "not available" must not become sodium."""
    return None if label.strip() == "NA" else folded(label)


def _number(label: str) -> float | None:
    """A spreadsheet saves the label 007 as 7 and 2.50 as 2.5 or 2,5, and a database True as 1."""
    try:
        number = float(label.replace(",", ".")) + 0.0
    except ValueError:
        return _FLAGS.get(folded(label))
    return number if math.isfinite(number) and abs(number) < 2**53 else None


# From the strictest to the loosest. Digests in model files are made from these names and results.
FORMS: dict[str, Form] = {"exact": str, "tidied": tidied, "caseless": _caseless, "number": _number}


def digest(column: str, form: str, value: str | float) -> str:
    """A hash by which a label can be recognised without being stored."""
    text = f"{column}\0{form}\0{value}"
    return hashlib.blake2s(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()
