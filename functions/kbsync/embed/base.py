"""What every embedder does."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

# Little-endian float32, as models give it.
Floats = bytes


class Embedded(Struct):
    vectors: dict[str, Floats] = {}
    # Texts that the model would not take, with its reason.
    refused: dict[str, str] = {}
    # Tokens that are paid for.
    tokens: int = 0


class Embedder(Protocol):
    # How much markdown to embed between two commits.
    slice_bytes: int
    paid: bool

    def count(self, texts: Sequence[str]) -> list[int]:
        """Each text's length in the model's own tokens."""

    def embed(self, texts: Sequence[str]) -> Embedded:
        """Safe to call from several threads."""

    def close(self) -> None:
        """Drops work that has not started."""
