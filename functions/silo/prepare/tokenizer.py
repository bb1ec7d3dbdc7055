"""A tokenizer, and the special tokens that its files declare."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, lru_cache
from itertools import compress
from operator import not_
from typing import Any, cast

import msgspec
import numpy as np
import tokenizers
from msgspec import Struct

from silo.model.errors import Invalid
from silo.prepare.config import Config
from silo.prepare.tokens import ID, Tokens

SPECIAL_TOKENS = ("bos_token", "eos_token", "pad_token", "sep_token", "unk_token")
_PLAIN = bytes([*b"\t\n", *range(32, 127)])


class TokenizerFiles(Struct, kw_only=True):
    """All that a preparation needs of a tokenizer. It is data: none of it is run."""

    spec: str
    """The text of tokenizer.json."""
    special: dict[str, str | int] = {}
    """Text or id, by a name such as `eos_token`."""
    chat_templates: dict[str, str] = {}
    add_bos_token: bool | None = None


class Tokenizer:
    def __init__(self, files: TokenizerFiles, config: Config) -> None:
        self.chat_templates = files.chat_templates
        registers = config.is_multimodal and config.register_special_image_token
        self._spec, self._compiled = _loaded(files.spec, config.image_token if registers else None)
        self.vocab_size: int = self._compiled.get_vocab_size()
        self.added: dict[int, str] = {
            id_: token.content for id_, token in self._compiled.added_tokens.items()
        }
        if max([self.vocab_size, *self.added]) > ID:
            raise Invalid(f"A vocabulary can have at most {ID:,} tokens. Use another tokenizer.")
        self._for_plain_text = self._without_character_map()
        self.prefix, suffix = self._surroundings()
        self._ids = {name: self._declared(name, files.special.get(name)) for name in SPECIAL_TOKENS}
        if self.prefix and suffix and self._ids["sep_token"] is None:
            self._ids["sep_token"] = suffix[-1]
        if files.add_bos_token is not None:
            bos = self._ids["bos_token"]
            self.prefix = [bos] if files.add_bos_token and bos is not None else []
        self.eos_id = self._first_id("eos_id", config.eos_id, self._ids["eos_token"], *suffix[-1:])
        self.pad_id = self._first_id(
            "pad_id", config.pad_id, config.eos_id, self._ids["pad_token"], self.eos_id
        )
        self.suffix = suffix if suffix[-1:] == [self.eos_id] else [*suffix, self.eos_id]
        """What ends a document."""
        self.image_id = self._image_id(config.image_token) if config.is_multimodal else None

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """Without the tokens that go around a document."""
        if not self._for_plain_text:
            return _encoded(self._compiled, texts)
        plain = [text.isascii() and not text.encode().translate(None, _PLAIN) for text in texts]
        quick = iter(_encoded(self._for_plain_text, [*compress(texts, plain)]))
        rest = iter(_encoded(self._compiled, [*compress(texts, map(not_, plain))]))
        return [next(quick if is_plain else rest) for is_plain in plain]

    def decode(self, ids: Tokens) -> str:
        return str(self._compiled.decode(ids.tolist(), skip_special_tokens=False))

    @cached_property
    def special_texts(self) -> dict[str, str]:
        ids = self._ids | {"eos_token": self.eos_id}
        return {name: self._compiled.id_to_token(i) for name, i in ids.items() if i is not None}

    @property
    def rewrites_text(self) -> bool:
        return bool(self._spec.normalizer or self._spec.piece_normalizer)

    def model(self) -> dict[str, Any]:
        """The settings of the tokenizer's model."""
        state = msgspec.json.decode(self._spec.model.__getstate__(), type=dict[str, msgspec.Raw])
        lists = ("vocab", "merges")
        return {key: msgspec.json.decode(raw) for key, raw in state.items() if key not in lists}

    def vocabulary(self) -> dict[str, int]:
        return dict(self._compiled.get_vocab())

    def _without_character_map(self) -> Any:
        """SentencePiece's map takes a third of its time, and seldom does anything to ASCII."""
        if not isinstance(self._spec.normalizer, tokenizers.normalizers.Precompiled):
            return None
        spec = copy(self._spec)
        spec.normalizer = None
        quick = spec.compile()
        probes = [f"{c}a{c}{c}b {c} c{c}" for c in _PLAIN.decode()]
        return quick if quick.encode_batch(probes) == self._compiled.encode_batch(probes) else None

    def _surroundings(self) -> tuple[list[int], list[int]]:
        """The ids that the tokenizer puts before and after a text."""
        processor = self._spec.post_processor
        parts = msgspec.json.decode(processor.__getstate__()).get("single", []) if processor else []
        sides: tuple[list[int], list[int]] = ([], [])
        after = False
        for part in parts:
            after = after or "seq" in part
            sides[after].extend(part.get("ids", []))
        return sides

    def _declared(self, name: str, token: str | int | None) -> int | None:
        if token is None:
            return None
        id_ = self._compiled.token_to_id(token) if isinstance(token, str) else token
        if id_ is None and name in ("eos_token", "pad_token"):
            raise Invalid(f"The {name} {token!r} is not in the vocabulary. Choose one that is.")
        return id_ if id_ is not None and 0 <= id_ < self.vocab_size else None

    def _first_id(self, name: str, *choices: int | None) -> int:
        id_ = next((choice for choice in choices if choice is not None), None)
        if id_ is None:
            raise Invalid(f"The tokenizer names no token to end documents with. Set {name}.")
        if id_ > ID or self._compiled.id_to_token(id_) is None:
            raise Invalid(f"{name} {id_} is not in the vocabulary of {self.vocab_size:,} tokens.")
        return id_

    def _image_id(self, token: str) -> int:
        [ids] = self.encode([token])
        if len(ids) != 1:
            raise Invalid(
                f"The image_token {token!r} is not one token. Set register_special_image_token."
            )
        return int(ids[0])


@lru_cache(1)
def _loaded(text: str, extra_token: str | None) -> tuple[Any, Any]:
    """Compiling takes longer than a small job, and the next job often has the same tokenizer."""
    try:
        spec = tokenizers.Tokenizer.from_str(text)
        spec.padding = spec.truncation = None
        if extra_token:
            spec.add_special_tokens([extra_token])
        return spec, spec.compile()
    except ValueError as error:
        raise Invalid(f"The tokenizer cannot be loaded: {error}. Check its files.") from error


def _encoded(compiled: Any, texts: Sequence[str]) -> list[Tokens]:
    try:
        encodings = compiled.encode_batch(texts, add_special_tokens=False)
    except ValueError as error:
        raise Invalid(f"The tokenizer failed: {error}. Check its files.") from error
    return cast(list[Tokens], [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings])
