"""Runs one unit of input, from its bytes to its output files. Command and service both use it."""

import posixpath
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Protocol

import numpy as np
from msgspec import Struct

from silo.model.errors import Invalid
from silo.prepare.config import Config
from silo.prepare.hooks import Hook, HookFunction, has_field
from silo.prepare.input import records
from silo.prepare.input.units import Plan, Source, Unit
from silo.prepare.output import shuffle
from silo.prepare.samples.encoder import Encoder
from silo.prepare.samples.packing import Packer
from silo.prepare.tally import BadRecord, Place, Skip, Tally, Unreadable
from silo.prepare.text.drafts import Draft, Layout
from silo.prepare.text.regions import Resolver
from silo.prepare.tokenizer import Tokenizer, TokenizerFiles
from silo.prepare.tokens import FIRST, Sample
from silo.store.flow import batched

SAMPLE_OVERHEAD_BYTES = 256


class Format(Protocol):
    NAME: str

    def features(self, config: Config) -> list[str]: ...

    def write(
        self, path: Path, samples: Sequence[Sample], config: Config, length: int, pad_id: int
    ) -> int: ...


class Part(Struct, array_like=True):
    """A file that was written: of output, or a spill that is still to be shuffled."""

    path: str
    samples: int
    held_bytes: int = 0


class Share(Struct):
    """What one piece of work added to one output folder."""

    length: int
    tally: Tally
    parts: list[Part] = []


Result = dict[str, Share]
"""By folder."""
Written = Callable[[str], None]
"""Is told the path of each file as soon as it is complete."""


class Lane:
    """The way from a unit's records to one output folder."""

    def __init__(self, folder: str, length: int, packer: Packer) -> None:
        self.folder, self.packer = folder, packer
        self.share = Share(length, Tally())
        self.samples: list[Sample] = []
        self.held = 0


class Engine:
    def __init__(
        self,
        config: Config,
        tokenizer: TokenizerFiles,
        source: Source,
        own_hook: HookFunction | None = None,
    ) -> None:
        self.config, self.source = config, source
        self.hook = Hook(config.read_hook, config.read_hook_kwargs, own_hook)
        self.tokenizer = Tokenizer(tokenizer, config)
        self.encoder = Encoder(config, self.tokenizer)
        self.format: Format = import_module(f"silo.prepare.output.{config.output_format}")
        self._resolver = Resolver(config)
        self._layout = Layout(config, self.tokenizer)

    def run(
        self, unit: Unit, root: Path, room: int | None = None, written: Written = lambda _: None
    ) -> Result:
        """Writes the unit's files under `root`. Stops before taking more than `room` positions."""
        lanes, held = self.lanes(unit), 0
        for lane, sample in self.samples(unit, lanes):
            if room is not None and (room := room - lane.share.length) < 0:
                break
            lane.samples.append(sample)
            lane.held += (size := _held_bytes(sample))
            if (held := held + size) >= unit.held_bytes:
                fullest = max(lanes, key=lambda lane: lane.held)
                held -= fullest.held
                self._flush(fullest, unit, root, written)
        for lane in lanes:
            self._flush(lane, unit, root, written)
        return {lane.folder: lane.share for lane in lanes}

    def mix(
        self,
        mix: shuffle.Mix,
        read: shuffle.ReadRange,
        root: Path,
        written: Written = lambda _: None,
    ) -> Result:
        """Writes a share of the shuffled samples under `root`."""
        share = Share(mix.length, Tally())
        samples = shuffle.gather(mix, read, self.config.shuffle_seed)
        for path in self._write(samples, root, mix.folder, mix.index, share):
            written(path)
        return {mix.folder: share}

    def lanes(self, unit: Unit) -> list[Lane]:
        random = Random(f"{self.config.seed}:{unit.index}")
        return [
            Lane(f"{unit.subset}/{folder}".strip("/"), length, Packer(self.config, length, random))
            for folder, length, _ in self.config.outputs
        ]

    def samples(self, unit: Unit, lanes: list[Lane]) -> Iterator[tuple[Lane, Sample]]:
        for chunk, last in self._chunks(unit, lanes):
            encoded = self.tokenizer.encode([draft.text for _, _, draft in chunk])
            for (lane, place, draft), ids in zip(chunk, encoded, strict=True):
                try:
                    lane.packer.add(self.encoder.example(draft, ids, lane.share.length))
                except (Skip, BadRecord) as fault:
                    self._set_aside(fault, place, lane.share.tally)
                    continue
                for warning in draft.warnings and dict.fromkeys(draft.warnings):
                    lane.share.tally.warn(warning, place)
            for lane in lanes:
                for sample in lane.packer.take(last=last):
                    yield lane, sample

    def _chunks(
        self, unit: Unit, lanes: list[Lane]
    ) -> Iterator[tuple[list[tuple[Lane, Place, Draft]], bool]]:
        """Drafts, about `read_chunk_size` at a time, and whether they are the last."""
        draw = Random(f"split:{self.config.split_seed}:{unit.index}").random
        limits = [*accumulate(output.share for output in self.config.outputs)][:-1]
        chunk, used, unseen = [], 0, set(self.hook.fields)
        for piece in unit.pieces:
            for place, record, size in records.read(self.source, piece, self.hook.fields):
                lane = lanes[bisect(limits, draw()) if limits else 0]
                tally = lane.share.tally
                tally.counts["processed_files"] += 1
                if unseen:
                    tally.field_names |= {name for name in unseen if has_field(record, name)}
                    unseen -= tally.field_names
                try:
                    chunk.append((lane, place, self._draft(record, tally)))
                except (Skip, BadRecord) as fault:
                    self._set_aside(fault, place, tally)
                if (used := used + size) >= 1024 * self.config.read_chunk_size:
                    yield chunk, False
                    chunk, used = [], 0
        yield chunk, True

    def _draft(self, record: object, tally: Tally) -> Draft:
        if isinstance(record, Unreadable):
            raise record
        turns = self._resolver.turns(self.hook(record), tally)
        if self.config.is_multimodal:
            self._check_images([r.image for turn in turns for r in turn.regions if r.image])
        return self._layout.draft(turns)

    def _check_images(self, paths: list[str]) -> None:
        if len(paths) > self.config.max_num_img:
            raise Skip("more images than max_num_img")
        for path in paths:
            if "\0" in path or not self.source.has_image(path):
                raise Skip("an image that is not in image_dir", repr(path))

    def _set_aside(self, fault: Skip | BadRecord, place: Place, tally: Tally) -> None:
        config, unreadable = self.config, isinstance(fault, Unreadable)
        if isinstance(fault, Skip):
            tally.skip(fault.reason, place, fault.detail)
        elif config.skip_bad_records or (unreadable and config.UNSAFE_skip_jsonl_decoding_errors):
            tally.skip(fault.reason, place, str(fault))
        else:
            raise Invalid(
                f"{records.locate(self.source, place)}: {str(fault).rstrip('.')}.\n"
                "Fix that, or set skip_bad_records: true to leave such records out."
            ) from fault

    def _flush(self, lane: Lane, unit: Unit, root: Path, written: Written) -> None:
        if not self.config.shuffle:
            for path in self._write(lane.samples, root, lane.folder, unit.index, lane.share):
                written(path)
        elif lane.samples:
            path = _next_path(root, lane.folder, shuffle.NAME, unit.index, lane.share)
            shuffle.write_spill(root / path, lane.samples, f"{self.config.shuffle_seed}:{path}")
            lane.share.parts.append(Part(path, len(lane.samples), lane.held))
            written(path)
        lane.samples, lane.held = [], 0

    def _write(
        self, samples: list[Sample], root: Path, folder: str, index: int, share: Share
    ) -> Iterator[str]:
        """Yields the path of each file once it is written."""
        config, counts, per_file = self.config, share.tally.counts, len(samples)
        if config.write_chunk_size and samples:
            per_file = per_file * 1024 * config.write_chunk_size // sum(map(_held_bytes, samples))
        for members in batched(samples, max(per_file, 1)):
            path = _next_path(root, folder, self.format.NAME, index, share)
            counts["loss_valid_tokens"] += self.format.write(
                root / path, members, config, share.length, self.tokenizer.pad_id
            )
            share.parts.append(Part(path, len(members)))
            yield path
        used = sum(len(sample.tokens) for sample in samples) - len(samples) * config.shift
        counts["n_examples"] += len(samples)
        counts["non_pad_tokens"] += used
        counts["num_tokens"] += len(samples) * share.length if config.shift else used
        if config.use_vsl:
            counts["num_sequences_before_packing"] += sum(
                int(np.count_nonzero(sample.tokens & FIRST)) for sample in samples
            )


def _next_path(root: Path, folder: str, name: str, index: int, share: Share) -> str:
    (root / folder).mkdir(parents=True, exist_ok=True)
    return posixpath.join(folder, name.format(f"{index:06}_{len(share.parts):05}"))


def _held_bytes(sample: Sample) -> int:
    return sample.tokens.nbytes + SAMPLE_OVERHEAD_BYTES


def rooms(results: Iterable[Result], limit: int | None) -> Iterator[tuple[Result, int | None]]:
    """Ends at `token_limit`. The unit that crosses it must run again, with the room given."""
    for result in results:
        used = sum(share.length * part.samples for share in result.values() for part in share.parts)
        if limit is not None and used >= limit:
            yield result, limit if used > limit else None
            return
        limit = limit and limit - used
        yield result, None


def combined(results: Iterable[Result]) -> Result:
    total: Result = {}
    for result in results:
        for folder, share in result.items():
            into = total.setdefault(folder, Share(share.length, Tally()))
            into.tally.add(share.tally)
            into.parts += share.parts
    return total


def mixes(spilled: Result, plan: Plan) -> list[shuffle.Mix]:
    """The second round of work, once every unit has written its spills."""
    work = []
    for folder, share in spilled.items():
        count = -(-sum(part.held_bytes for part in share.parts) // plan.units[0].held_bytes)
        spills = [(part.path, part.samples) for part in share.parts]
        work += [shuffle.Mix(folder, share.length, index, count, spills) for index in range(count)]
    return work
