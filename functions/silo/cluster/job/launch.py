"""Launch files: flat TOML, as Strong Compute has them."""

import os
import re
import tomllib
from difflib import get_close_matches
from itertools import permutations
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from silo.cluster.job.folding import fold
from silo.cluster.job.mount import DATA
from silo.model.errors import Invalid
from silo.model.names import Ref

MAX_BYTES = 1 << 20
MAX_SHELL_BYTES = 120_000
"""Linux takes no argument above 128 KiB."""
ARTIFACTS = "/artifacts"
_Ids = Annotated[tuple[str, ...], msgspec.Meta(max_length=500)]

_FOR_A_SCHEDULER = (
    "isc_project_id",
    "gpus",
    "gpu_type",
    "nnodes",
    "compute_mode",
    "max_rapid_cycles",
    "burst_shape_priority_list",
)
_COMMENT_WITH_BACKSLASH = re.compile(
    r"""^((?:[^'"\n#]|"[^"\n]*"|'[^'\n]*'|(?<=\S)#)*+#.*)\\[ \t]*$""", re.MULTILINE
)


class _Fields(msgspec.Struct):
    command: str | None = None
    script: str | None = None
    experiment_name: str | None = None
    dataset_id: str | None = None
    dataset_id_list: _Ids = ()
    input_artifact_id_list: _Ids = ()
    output_path: str | None = None


class Wanted(NamedTuple):
    written: str
    """The dataset, as the file has it."""
    mount: str


class Launch(NamedTuple):
    path: Path
    experiment: str
    shell: str
    """What bash runs."""
    datasets: list[Wanted]
    output_path: str | None

    @property
    def file(self) -> str:
        """The path, as records hold it."""
        return _as_text(self.path)


def read_launch(path: Path) -> Launch:
    try:
        fields = _fields(_read(path))
        return Launch(
            path.resolve(),
            fields.experiment_name or _as_text(path.stem),
            _shell(fields),
            _datasets(fields),
            fields.output_path or None,
        )
    except UnicodeDecodeError as error:
        raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Invalid(f'{path} is not TOML: {error}. Write lines like name = "text".') from error
    except (Invalid, msgspec.ValidationError) as error:
        raise Invalid(f"{path}: {str(error).replace('`$.', '`')}") from error


def _as_text(path: Path | str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _read(path: Path) -> str:
    with path.open(encoding="utf-8-sig") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise Invalid("It is over 1 MiB, which no launch file is. Check the path.")
    # TOML would join the next line to such a comment, where the shell would never see it.
    return _COMMENT_WITH_BACKSLASH.sub(r"\1", text)


def _fields(text: str) -> _Fields:
    given, known = tomllib.loads(text), (*_Fields.__struct_fields__, *_FOR_A_SCHEDULER)
    if "venv_path" in given:
        raise Invalid(
            "`venv_path` is from an early format, whose `command` names only the script. Remove "
            "it, and start the command with `source VENV/bin/activate && torchrun`."
        )
    for name in given:
        if name not in known:
            [nearest] = get_close_matches(name.lower(), known, 1, cutoff=0)
            raise Invalid(f"There is no field {name!r}. The nearest is {nearest!r}.")
    return msgspec.convert(given, _Fields)


def _shell(fields: _Fields) -> str:
    if fields.command is not None and fields.script is not None:
        raise Invalid("It has both `command` and `script`. Keep one.")
    written = fields.script or fields.command or ""
    if "\0" in written or len(written.encode()) > MAX_SHELL_BYTES:
        raise Invalid("The command is too long or holds a NUL. Put it in a file, and run that.")
    if not (shell := (fields.script or fold(written)).strip()):
        raise Invalid("There is nothing to run. Give it a `command` or a `script`.")
    return shell


def _datasets(fields: _Fields) -> list[Wanted]:
    if fields.dataset_id and fields.dataset_id_list:
        raise Invalid(
            f"`dataset_id` takes all of {DATA}, which leaves no place for `dataset_id_list`. "
            "Move it into the list."
        )
    if fields.dataset_id:
        places = {DATA: fields.dataset_id}
        places |= {f"{ARTIFACTS}/{id}": id for id in fields.input_artifact_id_list}
    else:
        listed = (*fields.dataset_id_list, *fields.input_artifact_id_list)
        places = {f"{DATA}/{id}": id for id in listed}
    for place, written in places.items():
        Ref.parse(written)
        if {".", ".."} & set(place.split("/")) or not place.isprintable():
            raise Invalid(f"{written!r} cannot name a folder. Give the dataset's id instead.")
    for outer, inner in permutations(places, 2):
        if inner.startswith(f"{outer}/"):
            raise Invalid(f"{inner} would be inside {outer}. Give one of the two by its id.")
    return [Wanted(written, place) for place, written in places.items()]
