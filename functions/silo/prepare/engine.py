"""Runs one unit of input, from its bytes to its output files. Command and service both use it."""

from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from random import Random

from silo.model.errors import Invalid
from silo.prepare.config import Config
from silo.prepare.hooks import Hook, HookFunction, has_field
from silo.prepare.input import records
from silo.prepare.input.source import Source
from silo.prepare.input.units import Unit
from silo.prepare.output import shuffle
from silo.prepare.output.writer import Writer, Written, file_format, held_bytes
from silo.prepare.results import FolderResult, Result
from silo.prepare.samples.encoder import Encoder
from silo.prepare.samples.packing import Packer
from silo.prepare.tally import BadRecord, Place, Skip, Tally, Unreadable
from silo.prepare.text.drafts import Draft, Drafter
from silo.prepare.text.regions import Resolver, images_in
from silo.prepare.tokenizer import Tokenizer, TokenizerFiles
from silo.prepare.tokens import Sample


class Lane:
    """The way from a unit's records to one output folder."""

    def __init__(self, folder: str, length: int, packer: Packer) -> None:
        self.folder, self.packer = folder, packer
        self.made = FolderResult(length)
        self.unwritten: list[Sample] = []
        self.held_bytes = 0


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
        self.features = file_format(config).features(config)
        self._resolver = Resolver(config)
        self._drafter = Drafter(config, self.tokenizer)
        self._encoder = Encoder(config, self.tokenizer)

    def run(
        self, unit: Unit, root: Path, room: int | None = None, written: Written = lambda _: None
    ) -> Result:
        """Writes the unit's files under `root`. Stops before taking more than `room` positions."""
        writer = Writer(self.config, self.tokenizer.pad_id, root, unit.index, written)
        write = writer.spill if self.config.shuffle else writer.write
        lanes, held = self.lanes(unit), 0
        for lane, sample in self.samples(unit, lanes, self._encoder):
            if room is not None and (room := room - lane.made.length) < 0:
                break
            size = held_bytes(sample)
            lane.unwritten.append(sample)
            lane.held_bytes += size
            held += size
            if held >= unit.held_bytes:
                fullest = max(lanes, key=lambda lane: lane.held_bytes)
                write(fullest.unwritten, fullest.folder, fullest.made)
                held -= fullest.held_bytes
                fullest.unwritten, fullest.held_bytes = [], 0
        for lane in lanes:
            write(lane.unwritten, lane.folder, lane.made)
        return {lane.folder: lane.made for lane in lanes}

    def mix(
        self,
        mix: shuffle.Mix,
        read: shuffle.ReadRange,
        root: Path,
        written: Written = lambda _: None,
    ) -> Result:
        """Writes a share of the shuffled samples under `root`."""
        writer = Writer(self.config, self.tokenizer.pad_id, root, mix.index, written)
        made = FolderResult(mix.length)
        writer.write(shuffle.gather(mix, read, self.config.shuffle_seed), mix.folder, made)
        return {mix.folder: made}

    def lanes(self, unit: Unit) -> list[Lane]:
        random = Random(f"{self.config.seed}:{unit.index}")
        return [
            Lane(f"{unit.subset}/{folder}".strip("/"), length, Packer(self.config, length, random))
            for folder, length, _ in self.config.outputs
        ]

    def samples(
        self, unit: Unit, lanes: list[Lane], encoder: Encoder
    ) -> Iterator[tuple[Lane, Sample]]:
        for chunk, last in self._chunks(unit, lanes):
            encoded = self.tokenizer.encode([draft.text for _, _, draft in chunk])
            for (lane, place, draft), ids in zip(chunk, encoded, strict=True):
                try:
                    lane.packer.add(encoder.example(draft, ids, lane.made.length))
                except (Skip, BadRecord) as fault:
                    self._set_aside(fault, place, lane.made.tally)
                    continue
                for warning in dict.fromkeys(draft.warnings):
                    lane.made.tally.warn(warning, place)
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
                tally = lane.made.tally
                tally.counts["processed_files"] += 1
                if unseen:
                    tally.field_names |= {name for name in unseen if has_field(record, name)}
                    unseen -= tally.field_names
                try:
                    chunk.append((lane, place, self._draft(record, tally)))
                except (Skip, BadRecord) as fault:
                    self._set_aside(fault, place, tally)
                used += size
                if used >= 1024 * self.config.read_chunk_size:
                    yield chunk, False
                    chunk, used = [], 0
        yield chunk, True

    def _draft(self, record: object, tally: Tally) -> Draft:
        if isinstance(record, Unreadable):
            raise record
        turns = self._resolver.turns(self.hook(record), tally)
        if self.config.is_multimodal:
            self._check_images(images_in(turns))
        return self._drafter.draft(turns)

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
