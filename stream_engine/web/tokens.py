"""Tokens that allow less than `http.token`: only to see, or only one fleet.

Each says what it allows, and is signed with `http.token`. Workers therefore need no list of them,
and a new fleet's token works without a restart.

    ID.see|act.FLEET.SIGNATURE
"""

import base64
import functools
import hashlib
import hmac
import re
import secrets
from collections.abc import Collection
from typing import NamedTuple

TOKEN_ID = re.compile("[0-9a-f]{12}")


class Access(NamedTuple):
    may_act: bool = True
    only_fleet: str | None = None


def make_token(secret: str, access: Access) -> str:
    fleet = _encoded((access.only_fleet or "").encode())
    claim = f"{secrets.token_hex(6)}.{'act' if access.may_act else 'see'}.{fleet}"
    return f"{claim}.{_signature(secret, claim)}"


def read_token(token: str, secret: str, revoked: Collection[str]) -> Access | None:
    """None if it allows nothing. `revoked` holds ids."""
    if not token.isascii():
        return None
    if hmac.compare_digest(token, secret):
        return Access()
    claim, _, signature = token.rpartition(".")
    if not hmac.compare_digest(signature, _signature(secret, claim)) or id_of(token) in revoked:
        return None
    _, verb, fleet = claim.split(".")
    return Access(verb == "act", base64.urlsafe_b64decode(fleet + "==").decode() or None)


def id_of(token: str) -> str:
    return token.partition(".")[0]


def _signature(secret: str, claim: str) -> str:
    return _encoded(hmac.digest(_signing_key(secret), claim.encode(), "sha256")[:18])


@functools.lru_cache(maxsize=1)
def _signing_key(secret: str) -> bytes:
    """Slow, so that whoever holds a token cannot try guesses at `http.token` against it quickly."""
    return hashlib.scrypt(secret.encode(), salt=b"stream-engine tokens", n=1 << 14, r=8, p=1)


def _encoded(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).decode().rstrip("=")
