"""Alibaba Cloud's request signature, ACS3-HMAC-SHA256."""

import hmac
from collections.abc import Mapping
from hashlib import sha256
from urllib.parse import quote, urlencode

_ALGORITHM = "ACS3-HMAC-SHA256"


def sign(
    method: str,
    path: str,
    query: Mapping[str, str],
    headers: Mapping[str, str],
    body: bytes,
    *,
    key_id: str,
    key_secret: str,
) -> dict[str, str]:
    """The headers to send: those given, the body's hash, and a signature over the whole request.

    `path` is percent-encoded already, and the names of `headers` are in lower case.
    """
    body_hash = sha256(body).hexdigest()
    signed = dict(sorted({**headers, "x-acs-content-sha256": body_hash}.items()))
    names = ";".join(signed)
    canonical = [
        method,
        path,
        urlencode(sorted(query.items()), quote_via=quote),
        "".join(f"{name}:{value}\n" for name, value in signed.items()),
        names,
        body_hash,
    ]
    digest = sha256("\n".join(canonical).encode()).hexdigest()
    signature = hmac.new(key_secret.encode(), f"{_ALGORITHM}\n{digest}".encode(), sha256).hexdigest()
    authorization = f"{_ALGORITHM} Credential={key_id},SignedHeaders={names},Signature={signature}"
    return signed | {"authorization": authorization}
