"""Cuts pages into chunks on another core while the crawl goes on, so that `sync` finds them ready.

Nothing depends on it: `sync` cuts whatever it does not find. The other process is this module,
run as a script. It is told the names of blobs on its input, and so ends when its parent does.
"""

import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from kbsync.batches import Batches, FolderStorage
from kbsync.content.chunking import chunk_terms
from kbsync.embed.profiles import chunker_for
from kbsync.records import Chunk, Profile, Span, Task, Visit


class CuttingAhead:
    """Leaving it without an error waits until all that it was given is cut."""

    def __init__(self, batches: Batches, profile: Profile) -> None:
        self.batches = batches
        self.profile = profile
        self.waiting: list[str] = []
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def add(self, blob: str) -> None:
        self.waiting.append(blob)
        storage = self.batches.storage
        # One blob may be all that changed, which is cut sooner than a process starts.
        if not self.process and len(self.waiting) > 1 and isinstance(storage, FolderStorage):
            self.batches.write("cut", self.profile)
            self.process = subprocess.Popen(
                [sys.executable, "-Pm", __name__, storage.path, self.batches.folder],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        if self.process and self.process.stdin:
            with suppress(BrokenPipeError):
                self.process.stdin.write("".join(f"{name}\n" for name in self.waiting).encode())
            self.waiting.clear()

    def __exit__(self, error: object, *_: object) -> None:
        if self.process:
            if error:
                self.process.kill()
            self.process.communicate()


def ready_chunks(
    batches: Batches, profile: Profile, tasks: Iterable[Task]
) -> dict[str, list[Chunk]]:
    """By URL, for the pages that were cut ahead as this profile would cut them."""
    if batches.find("cut", Profile) != profile:
        return {}
    found = {t.url: batches.find(_name(t.body), list[Chunk]) for t in tasks if t.body}
    return {url: chunks for url, chunks in found.items() if chunks is not None}


def _name(body: Span) -> str:
    return f"cut-{body.blob}-{body.offset}"


def _cut(batches: Batches, blobs: Iterable[str]) -> None:
    parent = os.getppid()
    chunker = chunker_for(batches.read("cut", Profile))
    for blob in blobs:
        for visit in batches.read(blob, list[Visit]):
            if visit.body and visit.fingerprint:
                chunks = chunker.chunks(visit.fingerprint.title, *batches.bodies([visit.body]))
                for chunk in chunks:
                    chunk.terms = chunk_terms(chunk)
                if os.getppid() != parent:
                    return
                batches.write(_name(visit.body), chunks)


if __name__ == "__main__":
    _cut(Batches(FolderStorage(Path(sys.argv[1])), sys.argv[2]), map(str.strip, sys.stdin))
    # Freeing the caches one by one would keep the parent waiting.
    os._exit(0)
