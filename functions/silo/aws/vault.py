"""Encrypts a source's keys with KMS, bound to the one version that may use them."""

from base64 import b64decode, b64encode
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from silo.model.errors import Invalid
from silo.model.sources import Keys

if TYPE_CHECKING:
    from types_boto3_kms import KMSClient

KMS_LIMIT = 4096


class Vault:
    def __init__(self, client: "KMSClient", key: str) -> None:
        self._client, self._key = client, key
        # A worker copies many parts of one version, and KMS charges by the call.
        self.unlock = lru_cache(maxsize=1)(self._unlock)

    def lock(self, keys: Keys, version: str) -> str:
        plain = msgspec.json.encode(keys)
        if len(plain) > KMS_LIMIT:
            raise Invalid(f"The keys are longer than {KMS_LIMIT} bytes. Check what was pasted.")
        reply = self._client.encrypt(
            KeyId=self._key, Plaintext=plain, EncryptionContext={"version": version}
        )
        return b64encode(reply["CiphertextBlob"]).decode()

    def _unlock(self, locked: str, version: str) -> Keys:
        reply = self._client.decrypt(
            KeyId=self._key,
            CiphertextBlob=b64decode(locked),
            EncryptionContext={"version": version},
        )
        return msgspec.json.decode(reply["Plaintext"], type=Keys)
