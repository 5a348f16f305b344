"""Where a run's bulk data lies between steps: a folder here, S3 in AWS."""

import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from msgspec import msgpack

from kbsync.errors import KbsyncError
from kbsync.records import Body, Span

T = TypeVar("T")


class Storage(Protocol):
    # How much to gather before it is put.
    blob_bytes: int

    def put(self, key: str, data: bytes) -> None: ...

    def get(self, key: str) -> bytes | None: ...

    def get_spans(self, folder: str, spans: Sequence[Span]) -> list[bytes]: ...

    def discard(self, folder: str) -> None: ...


class FolderStorage:
    blob_bytes = 1_000_000

    def __init__(self, path: Path) -> None:
        self.path = path

    def put(self, key: str, data: bytes) -> None:
        target = self.path / key
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        target.parent.mkdir(exist_ok=True)
        partial = target.with_suffix(".partial")
        partial.write_bytes(data)
        os.replace(partial, target)

    def get(self, key: str) -> bytes | None:
        target = self.path / key
        return target.read_bytes() if target.exists() else None

    def get_spans(self, folder: str, spans: Sequence[Span]) -> list[bytes]:
        parts = []
        for span in spans:
            with (self.path / folder / span.blob).open("rb") as file:
                file.seek(span.offset)
                parts.append(file.read(span.length))
        return parts

    def discard(self, folder: str) -> None:
        shutil.rmtree(self.path / folder, ignore_errors=True)


class Batches:
    """One run's records, by name."""

    def __init__(self, storage: Storage, folder: str) -> None:
        self.storage = storage
        self.folder = folder

    def write(self, name: str, value: object) -> None:
        self.storage.put(f"{self.folder}/{name}", msgpack.encode(value))

    def find(self, name: str, kind: type[T]) -> T | None:
        data = self.storage.get(f"{self.folder}/{name}")
        return None if data is None else msgpack.decode(data, type=kind)

    def read(self, name: str, kind: type[T]) -> T:
        if (value := self.find(name, kind)) is None:
            raise KbsyncError(f"the run's batch {name!r} is gone; start a new sync")
        return value

    def bodies(self, spans: Sequence[Span]) -> list[Body]:
        parts = self.storage.get_spans(self.folder, spans)
        return [msgpack.decode(part, type=Body) for part in parts]


class BodyWriter:
    """Packs bodies into blobs, so that any one can be read back alone."""

    def __init__(self, batches: Batches) -> None:
        self.batches = batches
        self.blob = ""
        self.buffer = bytearray()

    def add(self, body: Body) -> Span:
        if not self.buffer:
            # No name is used twice, so a span stays true when a crawl is tried again.
            self.blob = f"bodies-{uuid.uuid4().hex[:16]}"
        data = msgpack.encode(body)
        span = Span(self.blob, len(self.buffer), len(data))
        self.buffer += data
        return span

    @property
    def full(self) -> bool:
        return len(self.buffer) >= self.batches.storage.blob_bytes

    def flush(self) -> None:
        if self.buffer:
            self.batches.storage.put(f"{self.batches.folder}/{self.blob}", bytes(self.buffer))
            self.buffer.clear()
