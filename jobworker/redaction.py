"""Keeps secrets out of text that is stored, logged or shown."""

from collections import OrderedDict
from threading import Lock

MASK = "[hidden]"

# Masking a shorter value would shred ordinary words, and show the secret by its gaps.
_SHORTEST = 6
# Tokens rotate for as long as a worker lives, so only the most recently used are remembered.
_REMEMBERED = 512

_secrets: OrderedDict[str, None] = OrderedDict()
_lock = Lock()


def conceal(secret: str) -> str:
    """Have `redact` mask this value from now on. Returns it unchanged."""
    if len(secret) >= _SHORTEST:
        with _lock:
            _secrets[secret] = None
            _secrets.move_to_end(secret)
            if len(_secrets) > _REMEMBERED:
                _secrets.popitem(last=False)
    return secret


def redact(text: str) -> str:
    """Mask every secret that this process has used: services echo requests in their errors."""
    with _lock:
        found = [secret for secret in _secrets if secret in text]
    for secret in sorted(found, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def excerpt(text: str, limit: int) -> str:
    """Outside text made fit to store: no secrets, valid UTF-8, and at most `limit` characters.

    The middle is what goes, since a failure names its cause first and a trace names it last.
    """
    text = redact(text).encode(errors="replace").decode()
    if len(text) <= limit:
        return text
    gap = " [...] "
    half = max((limit - len(gap)) // 2, 1)
    return text[:half] + gap + text[-half:]
