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
from silo.prepare import records, shuffle
from silo.prepare.config import Config
from silo.prepare.examples import Encoder
from silo.prepare.hooks import Hook, HookFunction
from silo.prepare.layout import Draft, Layout
from silo.prepare.packing import Packer
from silo.prepare.regions import Resolver
from silo.prepare.tally import BadRecord, Place, Skip, Tally, Unreadable
from silo.prepare.tokenizer import Tokenizer, TokenizerFiles
from silo.prepare.tokens import FIRST, Sample
from silo.prepare.units import Source, Unit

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
    token_bytes: int


class Share(Struct):
    """What one piece of work added to one output folder."""

    length: int
    tally: Tally
    parts: list[Part] = []


Result = dict[str, Share]
"""By folder."""


class Lane:
    """The way from a unit's records to one output folder."""

    def __init__(self, folder: str, length: int, packer: Packer) -> None:
        self.folder, self.packer = folder, packer
        self.share = Share(length, Tally())
        self.samples: list[Sample] = []
        self.token_bytes = 0


class Engine:
    def __init__(
        self,
        config: Config,
        tokenizer: TokenizerFiles,
        source: Source,
        own_hook: HookFunction | None = None,
    ) -> None:
        self.config, self.source = config, source
        self._hook = Hook(config.read_hook, config.read_hook_kwargs, own_hook)
        self.tokenizer = Tokenizer(tokenizer, config)
        self.encoder = Encoder(config, self.tokenizer)
        self.format: Format = import_module(f"silo.prepare.{config.output_format}_output")
        self._resolver = Resolver(config)
        self._layout = Layout(config, self.tokenizer)

    def run(self, unit: Unit, root: Path, room: int | None = None) -> Result:
        """Writes the unit's files under `root`. Stops before taking more than `room` positions."""
        lanes = self.lanes(unit)
        for lane, sample in self.samples(unit, lanes):
            if room is not None and (room := room - lane.share.length) < 0:
                break
            lane.samples.append(sample)
            lane.token_bytes += sample.tokens.nbytes + SAMPLE_OVERHEAD_BYTES
            if lane.token_bytes >= unit.file_bytes:
                self._flush(lane, unit, root)
        for lane in lanes:
            if lane.samples:
                self._flush(lane, unit, root)
        return {lane.folder: lane.share for lane in lanes}

    def mix(self, mix: shuffle.Mix, read: shuffle.ReadRange, root: Path) -> Result:
        """Writes one shuffled file under `root`."""
        share = Share(mix.length, Tally())
        if samples := shuffle.gather(mix, read, self.config.shuffle_seed):
            path = posixpath.join(mix.folder, self.format.NAME.format(f"{mix.index:06}"))
            self._write(root, path, samples, share)
            share.parts.append(Part(path, len(samples), 0))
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
        chunk, used = [], 0
        for piece in unit.pieces:
            for place, record, size in records.read(self.source, piece, self._hook.fields):
                lane = lanes[bisect(limits, draw()) if limits else 0]
                tally = lane.share.tally
                tally.counts["processed_files"] += 1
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
        turns = self._resolver.turns(self._hook(record), tally)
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
            tally.skip("unreadable" if unreadable else "bad record", place, str(fault))
        else:
            raise Invalid(
                f"{records.locate(self.source, place)}: {fault}.\n"
                "Fix that, or set skip_bad_records: true to leave such records out."
            ) from fault

    def _flush(self, lane: Lane, unit: Unit, root: Path) -> None:
        name = shuffle.NAME if self.config.shuffle else self.format.NAME
        number = f"{unit.index:06}_{len(lane.share.parts):05}"
        path = posixpath.join(lane.folder, name.format(number))
        if self.config.shuffle:
            (root / lane.folder).mkdir(parents=True, exist_ok=True)
            shuffle.write_spill(root / path, lane.samples, f"{self.config.shuffle_seed}:{number}")
        else:
            self._write(root, path, lane.samples, lane.share)
        lane.share.parts.append(Part(path, len(lane.samples), lane.token_bytes))
        lane.samples, lane.token_bytes = [], 0

    def _write(self, root: Path, path: str, samples: list[Sample], share: Share) -> None:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        config, counts = self.config, share.tally.counts
        counts["loss_valid_tokens"] += self.format.write(
            root / path, samples, config, share.length, self.tokenizer.pad_id
        )
        used = sum(len(sample.tokens) - config.shift for sample in samples)
        counts["n_examples"] += len(samples)
        counts["non_pad_tokens"] += used
        counts["num_tokens"] += len(samples) * share.length if config.shift else used
        if config.use_vsl:
            counts["num_sequences_before_packing"] += sum(
                int(np.count_nonzero(sample.tokens & FIRST)) for sample in samples
            )


def within_limit(
    results: Iterable[tuple[Unit, Result]], config: Config, cut: Callable[[Unit, int], Result]
) -> Iterator[Result]:
    """Ends at `token_limit`. The unit that crosses it is run again, with the room that is left."""
    room = config.token_limit
    for unit, result in results:
        used = sum(share.length * part.samples for share in result.values() for part in share.parts)
        if room is not None and used >= room:
            yield cut(unit, room) if used > room else result
            return
        room = room and room - used
        yield result


def combined(results: Iterable[Result]) -> Result:
    total: Result = {}
    for result in results:
        for folder, share in result.items():
            into = total.setdefault(folder, Share(share.length, Tally()))
            into.tally.add(share.tally)
            into.parts += share.parts
    return total


def mixes(spilled: Result, file_bytes: int) -> list[shuffle.Mix]:
    """The second round of work, once every unit has written its spills."""
    work = []
    for folder, share in spilled.items():
        count = -(-sum(part.token_bytes for part in share.parts) // file_bytes)
        spills = [(part.path, part.samples) for part in share.parts]
        work += [shuffle.Mix(folder, share.length, index, count, spills) for index in range(count)]
    return work
