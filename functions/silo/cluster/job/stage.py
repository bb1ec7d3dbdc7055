"""Fixes a launch file's versions and holds them, so that its run needs no network."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from silo.cluster.cache.holds import reserve, unreserve
from silo.cluster.cache.root import FORMAT, Cached, Root, read_json
from silo.cluster.cache.supply import Supply
from silo.cluster.job.launch import Launch, Wanted
from silo.cluster.results.folder import Input, own_folder
from silo.model.base import now
from silo.model.errors import NotFound
from silo.store.disk import write_atomically


class Staged(Struct, kw_only=True, frozen=True):
    format: int = FORMAT
    launch_file: str
    inputs: list[Input]
    until: int


def stage(supply: Supply, launch: Launch, seconds: int) -> Staged:
    """Staging a file again moves it to the latest versions."""
    supply.join_cluster()
    with ExitStack() as holds:
        inputs = hold_inputs(supply, launch, {}, "`silo stage`", holds)
        release(supply.root, launch)
        purpose = f"the staged {Path(launch.file).name}"
        for each in inputs:
            reserve(supply.root.find(each.ref), _name(launch), purpose, seconds)
    staged = Staged(launch_file=launch.file, inputs=inputs, until=now() + seconds)
    path = _file(supply.root, launch)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, msgspec.json.encode(staged), 0o600)
    return staged


def staged_for(root: Root, launch: Launch) -> Staged | None:
    staged = read_json(_file(root, launch), Staged)
    return staged if staged and staged.until > now() else None


def release(root: Root, launch: Launch) -> Staged | None:
    staged = read_json(_file(root, launch), Staged)
    for each in staged.inputs if staged else ():
        with suppress(NotFound):
            unreserve(root.find(each.ref), _name(launch))
    _file(root, launch).unlink(missing_ok=True)
    return staged


def hold_inputs(
    supply: Supply, launch: Launch, fixed: Mapping[str, str], purpose: str, holds: ExitStack
) -> list[Input]:
    """Every name is resolved before the first download, so a mistyped one fails at once."""
    refs = {
        each: fixed.get(each.written) or supply.resolve(each.written) for each in launch.datasets
    }
    return [_input(each, supply.hold(ref, purpose, holds)) for each, ref in refs.items()]


def _input(wanted: Wanted, cached: Cached) -> Input:
    label = cached.label
    return Input(
        written=wanted.written,
        mount=wanted.mount,
        dataset=label.dataset,
        name=label.name,
        org=label.org,
        version=label.version,
        version_id=label.version_id,
        manifest=label.manifest,
    )


def _file(root: Root, launch: Launch) -> Path:
    return own_folder(root) / ".staged" / f"{_name(launch)}.json"


def _name(launch: Launch) -> str:
    return f"staged-{os.geteuid()}-{sha256(os.fsencode(launch.path)).hexdigest()[:16]}"
