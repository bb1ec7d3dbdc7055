"""What a preparation can be asked to do. The keys are those of Cerebras Model Zoo."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from silo.model.errors import Invalid

SECTIONS = ("setup", "processing", "dataset")
MAX_LENGTH = 1 << 24
MAX_OUTPUTS = 256
_MODEL_ZOO_HOOKS = "modelzoo.data_preparation.data_preprocessing.hooks"
_INCIDENTAL = {"output_dir", "processes", "resume_from_checkpoint"}
_SECRETS = {"token", "use_auth_token", "storage_options"}

Positive = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Kilobytes = Annotated[int, Meta(ge=1, le=1 << 20)]


class Output(NamedTuple):
    """A folder of samples, their length, and the share of the records that go there."""

    folder: str
    length: int
    share: float


class Data(Struct, kw_only=True, omit_defaults=True):
    type: Literal["local", "huggingface", "silo"]
    source: str = ""
    include: list[str] | str = []
    exclude: list[str] | str = []
    subsets: list[str] = []
    top_level_as_subsets: bool = False
    options: dict[str, Any] = {}
    """Every other key, for `load_dataset`."""


class ContextSplits(Struct):
    MSL_List: list[int | str]
    split_fractions: list[float | str]

    def __post_init__(self) -> None:
        if not len(set(self.lengths)) == len(self.MSL_List) == len(self.split_fractions):
            raise ValueError("MSL_List needs different lengths, and one split fraction for each")
        _shares(self.split_fractions)

    @property
    def lengths(self) -> list[int]:
        return [_length(str(length)) for length in self.MSL_List]


class DataSplit(Struct, omit_defaults=True):
    split_fraction: float | str
    context_splits: ContextSplits | None = None


class Truncation(Struct):
    prompt_truncation_mode: Literal["keep_end", "keep_start"] = "keep_end"
    max_turn_length: Natural | None = None
    """No region is cut below this length."""


class Config(Struct, kw_only=True):
    """The keys of all three sections, in their order."""

    mode: Literal["pretraining", "finetuning"]
    data: Data | None = None
    output_dir: str = "./output/"
    output_format: Literal["hdf5", "parquet"] = "hdf5"
    processes: Annotated[int, Meta(ge=0, le=1024)] = 0
    image_dir: str | None = None
    metadata_files: list[str] | str = []
    data_splits: dict[str, DataSplit] = {}
    context_splits: ContextSplits | None = None

    huggingface_tokenizer: str | None = None
    custom_tokenizer: str | None = None
    tokenizer_params: dict[str, Any] = {}
    eos_id: Natural | None = None
    pad_id: Natural | None = None
    max_seq_length: Annotated[int, Meta(ge=2, le=MAX_LENGTH)] = 2048
    min_sequence_len: Natural = 10
    read_hook: str
    read_hook_kwargs: dict[str, Any] = {}
    use_ftfy: bool = True
    ftfy_normalizer: Literal["NFC", "NFKC", "NFD", "NFKD"] | None = "NFC"
    wikitext_detokenize: bool = False
    semantic_loss_weight: dict[str, Any] = {}
    semantic_drop_mask: dict[str, Any] = {}
    semantic_attention_mask: dict[str, Any] = {}
    end_of_turn_token: str | None = None
    shuffle: bool = False
    shuffle_seed: int = 0
    seed: int = 0
    split_seed: int = 0
    short_seq_prob: Share = 0.0
    inverted_mask: bool = False
    token_limit: Positive | None = None
    resume_from_checkpoint: bool = False
    UNSAFE_skip_jsonl_decoding_errors: bool = False
    skip_bad_records: bool = False
    max_skipped_fraction: Share = 0.05
    read_chunk_size: Kilobytes = 1024
    write_chunk_size: Kilobytes | None = None

    pack_sequences: bool | None = None
    split_text_to_tokenize: bool = False
    chunk_len_to_split: Positive = 2000
    remove_bos_in_chunks: bool = False
    sep_token: str | UnsetType | None = UNSET
    chat_template: str | None = None
    truncate_to_msl: Truncation | None = None
    use_vsl: bool = False
    fold_long_doc: bool = True
    is_multimodal: bool = False
    num_patches: Annotated[int, Meta(ge=1, le=1 << 16)] = 1
    max_num_img: Annotated[int, Meta(ge=1, le=1024)] = 1
    image_token: Annotated[str, Meta(min_length=1)] = "<special_image_token>"
    use_single_image_token: bool = False
    register_special_image_token: bool = True

    def __post_init__(self) -> None:
        for name in ("semantic_loss_weight", "semantic_drop_mask", "semantic_attention_mask"):
            for region, value in getattr(self, name).items():
                if value not in (0, 1):
                    raise ValueError(f"{name} gives {region!r} the value {value!r}. Use 0 or 1")
        lengths = [output.length for output in self.outputs]
        if len(lengths) > MAX_OUTPUTS:
            raise ValueError(f"Splits can make at most {MAX_OUTPUTS} folders")
        if self.token_limit and self.token_limit < max(lengths):
            raise ValueError("token_limit is less than one sample. Raise it")
        if bool(self.huggingface_tokenizer) == bool(self.custom_tokenizer):
            raise ValueError("Give exactly one of huggingface_tokenizer and custom_tokenizer")
        if self.is_multimodal and self.use_vsl:
            raise ValueError("use_vsl cannot pack images. Turn off use_vsl or is_multimodal")
        if self.is_multimodal and self.image_dir is None:
            raise ValueError("is_multimodal needs image_dir, the folder that holds the images")
        if self.inverted_mask and self.output_format == "parquet":
            raise ValueError("Parquet has labels instead of a loss row. Remove inverted_mask")

    @property
    def output_path(self) -> Path:
        return Path(self.output_dir).expanduser().resolve()

    @property
    def pretraining(self) -> bool:
        return self.mode == "pretraining"

    @property
    def own_hook(self) -> bool:
        module = split_hook(self.read_hook)[0]
        return bool(module) and not module.endswith(_MODEL_ZOO_HOOKS)

    @property
    def masked_regions(self) -> set[str]:
        return {*self.semantic_loss_weight, *self.semantic_drop_mask, *self.semantic_attention_mask}

    @property
    def packed(self) -> bool:
        """Whether documents form one stream."""
        apart = self.use_vsl or self.is_multimodal or self.pack_sequences is False
        return self.pretraining and not apart

    @property
    def shift(self) -> int:
        """HDF5 holds inputs and labels one token apart, so a full sample takes one token more."""
        return int(self.output_format == "hdf5")

    @property
    def image_length(self) -> int:
        return 1 if self.use_single_image_token else self.num_patches

    @property
    def outputs(self) -> list[Output]:
        splits = self.data_splits or {"": DataSplit(1.0)}
        shares = _shares([split.split_fraction for split in splits.values()])
        outputs = []
        for (name, split), share in zip(splits.items(), shares, strict=True):
            if self.data_splits and not re.fullmatch(r"\w[\w .+-]{0,63}", name):
                raise ValueError(f"The split {name!r} cannot be a folder. Use a plain name")
            if contexts := split.context_splits or self.context_splits:
                parts = _shares(contexts.split_fractions)
                outputs += [
                    Output(f"{name}/msl_{label}".lstrip("/"), length, share * part)
                    for label, length, part in zip(
                        contexts.MSL_List, contexts.lengths, parts, strict=True
                    )
                ]
            else:
                outputs.append(Output(name, self.max_seq_length, share))
        return outputs

    def sections(self) -> dict[str, dict[str, Any]]:
        """The config as a file would hold it, without secrets."""
        keys = msgspec.to_builtins(self)
        keys["tokenizer_params"] = _without(keys["tokenizer_params"], _SECRETS)
        if data := keys["data"]:
            data.update(_without(data.pop("options", {}), _SECRETS))
        names = self.__struct_fields__
        second, third = names.index("huggingface_tokenizer"), names.index("pack_sequences")
        members = (names[:second], names[second:third], names[third:])
        return {
            section: {name: keys[name] for name in held if name in keys}
            for section, held in zip(SECTIONS, members, strict=True)
        }

    def essence(self) -> dict[str, dict[str, Any]]:
        """The sections without the keys that say only where and how fast to work."""
        return {name: _without(keys, _INCIDENTAL) for name, keys in self.sections().items()}

    def for_service(
        self, dataset: str = "", include: Sequence[str] = (), exclude: Sequence[str] = ()
    ) -> "Config":
        """The service runs nobody's code, and reads nothing but a stored dataset."""
        if self.own_hook:
            raise Invalid(
                f"{self.read_hook} is not a built-in hook, and the service runs nobody's code. "
                "Use `silo prepare`, or store the hook's output and use semantic_data_array_hook."
            )
        if self.metadata_files:
            raise Invalid("The service reads no metadata_files. Choose files with --include.")
        data = replace(self.data or Data(type="silo"), type="silo", source=dataset, options={})
        data.include = listed(include) or data.include
        data.exclude = listed(exclude) or data.exclude
        return replace(self, data=data)


def listed(value: Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def split_hook(name: str) -> tuple[str, str]:
    """The module and function of `module:function`, where a dot may stand for the colon."""
    module, _, function = name.rpartition(":" if ":" in name else ".")
    return module, function


def _without(keys: dict[str, Any], unwanted: set[str]) -> dict[str, Any]:
    return {name: value for name, value in keys.items() if name not in unwanted}


def _length(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,8})([kK]?)", text)
    if not match or not 2 <= (length := int(match[1]) * (1024 if match[2] else 1)) <= MAX_LENGTH:
        raise ValueError(f"{text!r} is not a length. Write one such as 2048 or 2K")
    return length


def _shares(fractions: list[float | str]) -> list[float]:
    for fraction in fractions:
        if isinstance(fraction, str) and not re.fullmatch(r"[0-9.]+(/[1-9][0-9]*)?", fraction):
            raise ValueError(f"{fraction!r} is not a split fraction. Write one such as 0.8 or 1/3")
    shares = [float(Fraction(f) if isinstance(f, str) else f) for f in fractions]
    if not math.isclose(sum(shares), 1, abs_tol=1e-6) or min(shares) < 0:
        raise ValueError(f"Split fractions must be positive and add up to 1, unlike {shares}")
    return shares
