"""Keeps secrets and control characters out of text that is stored, logged or shown."""

import json
import re
from bisect import bisect_right
from collections import OrderedDict
from urllib.parse import quote, quote_plus

from jobworker.forks import Lock

MASK = "[hidden]"

# Masking a shorter value would shred ordinary words, and show the secret by its gaps.
_SHORTEST = 6
# Tokens rotate for as long as a worker lives, so only the most recently used are remembered.
_REMEMBERED = 512
_GAP = " [...] "
# Masks are shorter than tokens, so more of a long text is masked than is kept.
_SPARE = 16_384
# Controls but tab and newline, Unicode's line breaks, and the marks that reverse what follows.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]")
# Other names' values are not masked, since one such as a PARTITION_KEY may be in any run's outputs.
_CREDENTIAL = re.compile(r"(?i).*(TOKEN|SECRET|PASSWORD|(API|ACCESS|SECRET|PRIVATE)[_-]?KEY)")
_SURROGATE = re.compile(r"[\ud800-\udfff]")

_secrets: OrderedDict[str, set[str]] = OrderedDict()
_lasting: set[str] = set()
_known: list[str] = []
"""Every spelling in the two, shortest first. It is only ever replaced whole, so reading it takes no lock."""
_lock = Lock()


def conceal(secret: str, *, lasting: bool = False) -> str:
    """Have `redact` mask this value from now on. Returns it unchanged.

    `lasting` is for a value that is read only once, which rotating tokens would otherwise push out.
    """
    global _known
    if len(secret) >= _SHORTEST:
        with _lock:
            if secret not in _secrets:
                _secrets[secret] = _spellings(secret)
                if len(_secrets) > _REMEMBERED:
                    _secrets.popitem(last=False)
                _known = sorted(_lasting.union(*_secrets.values()), key=len)
            if lasting:
                _lasting.update(_secrets[secret])
            _secrets.move_to_end(secret)
    return secret


def names_a_credential(name: str) -> bool:
    return bool(_CREDENTIAL.fullmatch(name))


def _spellings(secret: str) -> set[str]:
    """As it may come back: inside JSON, a `repr` or a URL, or line by line in a log."""
    in_json, raw = json.dumps(secret)[1:-1], secret.encode(errors="replace")
    escaped = in_json, in_json.replace("/", r"\/"), json.dumps(secret, ensure_ascii=False)[1:-1]
    in_url = quote(raw), quote(raw, safe=""), quote_plus(raw)
    forms = {secret, repr(secret)[1:-1], *escaped, *in_url, *map(str.strip, secret.splitlines())}
    return {form for form in forms if len(form) >= _SHORTEST}


def valid_unicode(text: str) -> str:
    """With U+FFFD for half a surrogate pair, as from an emoji that was cut. UTF-8 cannot hold one."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def redact(text: object) -> str:
    """Mask every secret that this process has used: services echo requests in their errors.

    The result is valid Unicode, even if a service sent a number or an object where it promised text.
    """
    text, known = str(text), _known
    # Most texts are shorter than any token. The longest go first, since one may hold another.
    for secret in reversed(known[: bisect_right(known, len(text), key=len)]):
        if secret in text:
            text = text.replace(secret, MASK)
    return valid_unicode(text)


def holds_secret(text: str) -> bool:
    """Whether a run's output may not be stored."""
    for secret in _known:
        if len(secret) > len(text):  # Outputs can be 100,000 short texts, and most of those end here.
            return False
        if secret in text:
            return True
    return False


def start_of(text: str, length: int) -> str:
    """The first `length` characters, and the rest of any secret that they cut, for `redact` to find."""
    end = length
    for secret in _known:
        if (at := text.rfind(secret, max(length - len(secret) + 1, 0), length + len(secret) - 1)) >= 0:
            end = max(end, at + len(secret))
    return text[:end]


def end_of(text: str, length: int) -> str:
    """Like `start_of`, for the last `length` characters."""
    start = cut = max(len(text) - length, 0)
    for secret in _known:
        if (at := text.find(secret, max(cut - len(secret) + 1, 0), cut + len(secret) - 1)) >= 0:
            start = min(start, at)
    return text[start:]


def excerpt(text: object, limit: int) -> str:
    """Outside text made fit to store: no secrets, valid UTF-8, and at most `limit` characters.

    The middle is what goes, since a failure names its cause first and a trace names it last.
    """
    text = str(text)
    # Masking reads the text once for each secret, so what cannot be kept goes first.
    if len(text) > 2 * (limit + _SPARE):
        start, end = redact(start_of(text, limit + _SPARE)), redact(end_of(text, limit + _SPARE))
    else:
        start = end = redact(text)
        if len(start) <= limit:
            return start
    half = (limit - len(_GAP)) // 2
    return start[:half] + _GAP + end[-half:] if half > 0 else start[:limit]


def escape_controls(text: str) -> str:
    """Text that can neither forge a line nor drive a terminal, but for its own tabs and newlines."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], valid_unicode(text))


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def printable(text: str) -> str:
    """Lines for a terminal or a page, also those that were written on Windows."""
    return escape_controls(text.replace("\r\n", "\n"))
