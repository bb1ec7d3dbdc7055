"""Gathers the tokenizer that a config names, from a folder or the Hugging Face Hub."""

import json
import os
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from silo.model.errors import Invalid, needs_extra
from silo.prepare.config import Config
from silo.prepare.parsing import check_names
from silo.prepare.tokenizer import SPECIAL_TOKENS, TokenizerFiles

END_OF_TEXT = "<|endoftext|>"
_TEMPLATES = ["chat_template.jinja", "additional_chat_templates/*.jinja"]
_FILES = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "config.json",
    *_TEMPLATES,
]
_HUB_PARAMS = ("revision", "token", "cache_dir", "local_files_only", "force_download")
# These change how transformers loads or pads, never the ids that a tokenizer.json gives.
_IDLE_PARAMS = ("trust_remote_code", "use_fast", "model_max_length")
_OWN_PARAMS = ("subfolder", "vocab_file", "encoder_file", "add_bos_token", *SPECIAL_TOKENS)
_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def resolve(config: Config) -> TokenizerFiles:
    params = config.tokenizer_params
    check_names(params, [*_HUB_PARAMS, *_IDLE_PARAMS, *_OWN_PARAMS], "key of tokenizer_params")
    try:
        if config.huggingface_tokenizer:
            found = _in_folder(_folder(config.huggingface_tokenizer, params))
        elif config.custom_tokenizer == "gpt2tokenizer":
            found = {"spec": _gpt2(params), "special": {"eos_token": END_OF_TEXT}}
        else:
            spec = _file(params, "encoder_file").read_text("utf-8-sig")
            padding = {"pad_token": "<|padding|>"} if '"<|padding|>"' in spec else {}
            found = {"spec": spec, "special": {"eos_token": END_OF_TEXT, **padding}}
        found["special"] |= _special(params)
        found["add_bos_token"] = params.get("add_bos_token")
        return msgspec.convert(found, TokenizerFiles)
    except ValueError as error:
        raise Invalid(f"The tokenizer cannot be read: {error}. Check its files.") from error


def _folder(name: str, params: dict[str, Any]) -> Path:
    subfolder = str(params.get("subfolder", ""))
    path = Path(name).expanduser()
    if path.exists():
        return path / subfolder if path.is_dir() else path
    if name.startswith(("/", ".", "~")) or name.count("/") > 1:
        raise Invalid(f"There is no tokenizer folder {name!r}. Check huggingface_tokenizer.")
    with needs_extra("huggingface"):
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]
    try:
        with disable_progress_bars():
            wanted = [os.path.join(subfolder, file) for file in _FILES]
            options = {key: params[key] for key in _HUB_PARAMS if key in params}
            return Path(str(snapshot_download(name, allow_patterns=wanted, **options)), subfolder)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise Invalid(
            f"Cannot get the tokenizer {name!r} from the Hugging Face Hub: {cause}\n"
            "Check its name. For a gated one, accept its terms and run `hf auth login`."
        ) from error


def _in_folder(path: Path) -> dict[str, Any]:
    spec = path if path.is_file() else path / "tokenizer.json"
    if not spec.exists():
        raise Invalid(
            f"{path} has no tokenizer.json. Make one with transformers: "
            "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)."
        )
    folder = spec.parent
    settings = _settings(folder / "tokenizer_config.json")
    special = _special(_settings(folder / "special_tokens_map.json")) | _special(settings)
    if "eos_token" not in special:
        # Older tokenizers leave these to their class in transformers. The model knows them too.
        model = _settings(folder / "config.json")
        ids = {name: model.get(f"{name}_id") for name in SPECIAL_TOKENS}
        special = {name: id_ for name, id_ in ids.items() if isinstance(id_, int)} | special
    return {
        "spec": spec.read_text("utf-8-sig"),
        "special": special,
        "chat_templates": _templates(folder, settings.get("chat_template")),
    }


def _templates(folder: Path, configured: Any) -> Any:
    """By name. A file of its own wins over tokenizer_config.json."""
    templates = configured or {}
    if isinstance(templates, str):
        templates = {"default": templates}
    elif isinstance(templates, list):
        templates = {item["name"]: item["template"] for item in templates}
    for file in chain.from_iterable(map(folder.glob, _TEMPLATES)):
        templates["default" if file.parent == folder else file.stem] = file.read_text("utf-8-sig")
    return templates


def _settings(path: Path) -> dict[str, Any]:
    # Unlike msgspec, json reads the Infinity that some of these files hold.
    return msgspec.convert(json.loads(path.read_bytes()), dict) if path.exists() else {}


def _special(settings: dict[str, Any]) -> dict[str, Any]:
    tokens = {name: settings[name] for name in SPECIAL_TOKENS if settings.get(name)}
    return {name: t.get("content") if isinstance(t, dict) else t for name, t in tokens.items()}


def _file(params: dict[str, Any], key: str) -> Path:
    if key not in params:
        raise Invalid(f"This custom_tokenizer needs {key}. Add it to tokenizer_params.")
    return Path(str(params[key])).expanduser()


def _gpt2(params: dict[str, Any]) -> str:
    # In Model Zoo's words, the vocabulary is the encoder and the merges are the vocabulary.
    vocabulary, merges = _file(params, "encoder_file"), _file(params, "vocab_file")
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_level=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_GPT2_WORDS))
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([END_OF_TEXT])
    return str(tokenizer.to_str())
