"""Reads a config in any spelling that Model Zoo has had, and refuses what Silo does not do."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from silo.model.errors import Invalid
from silo.prepare.config import SECTIONS, Config, ContextSplits, Data, DataSplit, Truncation

MAX_CONFIG_BYTES = 1 << 20
MAX_CONFIG_VALUES = 100_000

HARMLESS = {
    "fraction_of_RAM_alloted",
    "input_ids_dtype",
    "input_mask_dtype",
    "max_chunk_size",
    "output_name",
    "system_prompt_style",
    "tokenizer_type",
    "write_in_batch",
    "write_remainder",
}
_ALIASES = {
    "semantic_loss_mask": "semantic_loss_weight",
    "truncation_mode": "prompt_truncation_mode",
}
_LLAMA_3 = "custom_tokenizer_example.CustomLlama3Tokenizer:CustomLlama3Tokenizer"
_NULL_MEANS_NONE = {"sep_token", "ftfy_normalizer"}
_ONE_MACHINE = "Remove it to use this machine, or spread the work with `silo dataset prepare`."
_REFUSED: dict[str, tuple[list[object], str]] = {
    "slurm": ([False], _ONE_MACHINE),
    "num_nodes": ([1], _ONE_MACHINE),
    "training_objective": ([], "Silo prepares for next-token prediction only."),
    "mode": (["pretraining", "finetuning"], "Use pretraining or finetuning."),
    "custom_tokenizer": (
        ["gpt2tokenizer", "neoxtokenizer"],
        "Use gpt2tokenizer or neoxtokenizer, or save yours as a tokenizer.json "
        "and name its folder in huggingface_tokenizer.",
    ),
}

Note = Callable[[str], None]


def load(path: Path, note: Note) -> Config:
    import yaml  # The service parses configs too, but never from YAML.

    with path.open("rb") as file:
        text = file.read(MAX_CONFIG_BYTES + 1)
    try:
        if len(text) > MAX_CONFIG_BYTES:
            raise Invalid("A config can have at most 1 MiB. Is this the right file?")
        _check_nodes(yaml.compose(text, yaml.SafeLoader))
        return parse(yaml.safe_load(text), note)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Invalid(f"{path} is not valid YAML: {error}") from error
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from error


def parse(document: object, note: Note = lambda _: None) -> Config:
    keys = _flattened(document)
    if str(keys.get("custom_tokenizer")).endswith(_LLAMA_3):
        _unwrap_tokenizer(keys)
    for name, (allowed, advice) in _REFUSED.items():
        if name in keys and keys[name] not in allowed:
            raise Invalid(f"Silo does not implement {name}: {keys[name]}. {advice}")
    if keys.pop("data_splits_dir", None):
        note("data_splits_dir is not needed: records go straight to their split's output folder.")
    keys = {name: value for name, value in keys.items() if name not in ("slurm", "num_nodes")}
    check_names(keys, Config.__struct_fields__, "key")
    _respell_nested(keys)
    try:
        config = msgspec.convert(keys, Config, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(_reworded(str(error))) from None
    for text in _idle_keys(config):
        note(text)
    return config


def check_names(given: Iterable[object], known: Iterable[str], noun: str) -> None:
    names = sorted(known)
    for name in given:
        if name not in names:
            nearest = difflib.get_close_matches(str(name).lower(), names, 1, cutoff=0)
            raise Invalid(f"Unknown {noun} {name!r}. The nearest is {nearest[0]!r}.")


def _idle_keys(config: Config) -> Iterator[str]:
    """Notes on keys that are set, but do nothing beside the others."""
    if config.pretraining:
        if config.pack_sequences and config.is_multimodal:
            yield "pack_sequences does nothing with is_multimodal."
        if config.truncate_to_msl:
            yield "truncate_to_msl does nothing in pretraining, which keeps every token."
    else:
        if config.pack_sequences and not config.use_vsl:
            yield "pack_sequences does nothing in finetuning; use_vsl packs whole examples."
        if config.short_seq_prob:
            yield "short_seq_prob does nothing in finetuning."
        if config.split_text_to_tokenize:
            yield "split_text_to_tokenize does nothing in finetuning."


def _reworded(fault: str) -> str:
    fault = fault.replace("`$.", "`").replace("Object missing", "Add the") + "."
    key = fault.removesuffix("`.").rpartition("`")[2].rpartition(".")[2]
    types = Config.__annotations__ | Data.__annotations__ | Truncation.__annotations__
    if fault.startswith("Invalid enum") and key in types:
        choices = ", ".join(re.findall(r"'(\w+)'", str(types[key])))
        return f"{fault.replace('enum ', '')} Use one of {choices}."
    return fault


def _check_nodes(root: Any) -> None:
    """YAML lets a repeated key win in silence, and lets aliases multiply without end."""
    pending = [root] if root else []
    for _ in range(MAX_CONFIG_VALUES):
        if not pending:
            return
        node = pending.pop()
        if node.id == "sequence":
            pending += node.value
        elif node.id == "mapping":
            seen = set()
            for key, value in node.value:
                if str(key.value) in seen:
                    line = key.start_mark.line + 1
                    raise Invalid(f"Line {line} repeats the key {key.value!r}. Keep one.")
                seen.add(str(key.value))
                pending.append(value)
    raise Invalid(f"A config can have at most {MAX_CONFIG_VALUES:,} values.")


def _flattened(document: object) -> dict[str, Any]:
    """Keys have moved between sections over the years, so any section will do."""
    if not isinstance(document, dict):
        raise Invalid("A config has the sections setup, processing and dataset. Try --template.")
    check_names(document, SECTIONS, "section")
    keys: dict[str, Any] = {}
    for section, members in document.items():
        if not isinstance(members or {}, dict):
            raise Invalid(f"The section {section} must hold `key: value` lines.")
        for spelling, value in (members or {}).items():
            name = _ALIASES.get(spelling, spelling)
            if name in HARMLESS or (value is None and name not in _NULL_MEANS_NONE):
                continue
            if keys.setdefault(name, value) != value:
                raise Invalid(f"{name} is given twice, with different values. Keep one.")
    return keys


def _unwrap_tokenizer(keys: dict[str, Any]) -> None:
    """Model Zoo's class for Llama 3 wraps a Hub tokenizer only to mend its offsets."""
    params, name = keys.get("tokenizer_params"), "pretrained_model_name_or_path"
    if not isinstance(params, dict) or name not in params or "huggingface_tokenizer" in keys:
        raise Invalid(f"Name this custom_tokenizer's model once, as {name} in tokenizer_params.")
    moves = {name: "huggingface_tokenizer", "eos_token_id": "eos_id", "pad_token_id": "pad_id"}
    for old in moves.keys() & params:
        keys.setdefault(moves[old], params[old])
    keys["tokenizer_params"] = {key: value for key, value in params.items() if key not in moves}
    del keys["custom_tokenizer"]


def _respell_nested(keys: dict[str, Any]) -> None:
    if isinstance(data := keys.get("data"), dict):
        keys["data"] = _data(data)
    if isinstance(cut := keys.get("truncate_to_msl"), dict):
        keys["truncate_to_msl"] = {_ALIASES.get(name, name): value for name, value in cut.items()}
        check_names(keys["truncate_to_msl"], Truncation.__struct_fields__, "truncate_to_msl key")
    elif cut is False:
        del keys["truncate_to_msl"]
    splits = keys.get("data_splits")
    for split in splits.values() if isinstance(splits, dict) else ():
        if isinstance(split, dict):
            check_names(split, DataSplit.__struct_fields__, "data_splits key")
            _check_context_splits(split)
    _check_context_splits(keys)
    kwargs = keys.get("read_hook_kwargs")
    if isinstance(kwargs, dict) and isinstance(kwargs.get("data_keys"), dict):
        # Only release 2.3 nests them, and it cleaned nothing unless asked.
        keys["read_hook_kwargs"] = kwargs["data_keys"] | kwargs
        keys.setdefault("use_ftfy", False)


def _check_context_splits(keys: dict[str, Any]) -> None:
    if isinstance(contexts := keys.get("context_splits"), dict):
        check_names(contexts, ContextSplits.__struct_fields__, "context_splits key")


def _data(data: dict[str, Any]) -> dict[str, Any]:
    own = set(Data.__struct_fields__) - {"options"}
    if data.get("type") != "huggingface":
        check_names(data, own, "key of setup.data")
    options = {name: value for name, value in data.items() if name not in own}
    given = {name: data[name] for name in own if data.get(name) is not None}
    return {"type": "local", **given, "options": options}
