"""Tokens and invites. Only their hashes are stored."""

import hmac
import secrets
from hashlib import sha256

from silo.model.names import is_id


def new_secret(owner: str) -> tuple[str, str]:
    """The secret, which names its owner, and its hash."""
    secret = f"silo_{owner}_{secrets.token_hex(24)}"
    return secret, hash_of(secret)


def hash_of(secret: str) -> str:
    # A fast hash is enough: the secret is 192 random bits, not a password.
    return sha256(secret.encode(errors="replace")).hexdigest()


def owner_of(secret: str) -> str:
    """The id inside a secret, or an empty string."""
    owner = secret.removeprefix("silo_").partition("_")[0]
    return owner if is_id(owner) else ""


def matches(secret: str, stored: str | None) -> bool:
    return stored is not None and hmac.compare_digest(hash_of(secret), stored)
