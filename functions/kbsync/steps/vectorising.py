"""From a page's markdown to chunks with vectors, for `sync`, `restore` and `reembed` alike."""

from collections.abc import Container, Iterable

from kbsync.content.chunking import Chunker
from kbsync.embed.base import Embedder
from kbsync.records import Body, Chunk, Profile
from kbsync.store import vectors
from kbsync.store.pages import ChunkedPage, StoredText
from kbsync.store.session import Session
from kbsync.store.vectors import Vector, to_vector, vector_key


class Vectoriser:
    def __init__(self, session: Session, profile: Profile, embedder: Embedder) -> None:
        self.session = session
        self.profile = profile
        self.embedder = embedder
        self.chunker = Chunker(embedder.count, profile.chunk_tokens, profile.overlap_tokens)
        self.vectors: dict[bytes, Vector] = {}
        self.embedded: set[str] = set()
        self.refused: dict[str, str] = {}

    def chunks(self, title: str, body: Body, ceded: Container[int] = ()) -> list[Chunk]:
        return [chunk for chunk in self.chunker.chunks(title, body) if chunk.section not in ceded]

    def rechunk(self, page: StoredText) -> ChunkedPage:
        return ChunkedPage(page.url, page.labels, self.chunks(page.title, page.body, page.ceded))

    def look_up(self, chunks: Iterable[Chunk]) -> dict[str, int]:
        """Fetches the vectors that are stored. Returns the other texts, each with its tokens."""
        needed = {
            self._key(chunk.text): chunk for chunk in chunks if chunk.text not in self.refused
        }
        self.vectors |= vectors.find(self.session, needed.keys() - self.vectors.keys())
        return {
            chunk.text: chunk.tokens for key, chunk in needed.items() if key not in self.vectors
        }

    def unembedded(self, chunks: Iterable[Chunk]) -> dict[str, int]:
        """As `look_up`, without fetching anything."""
        needed = {self._key(chunk.text): chunk for chunk in chunks}
        return {
            needed[key].text: needed[key].tokens for key in vectors.missing(self.session, needed)
        }

    def embed(self, texts: Iterable[str]) -> int:
        """Returns the tokens that were paid for."""
        if not (wanted := list(texts)):
            return 0
        result = self.embedder.embed(wanted)
        self.vectors |= {self._key(text): to_vector(v) for text, v in result.vectors.items()}
        self.embedded.update(result.vectors)
        self.refused |= result.refused
        return result.tokens

    def save_spares(self, texts: Iterable[str]) -> None:
        """Keeps new vectors that no chunk holds yet, so that they are not paid for twice."""
        keys = [self._key(text) for text in texts if text in self.embedded]
        vectors.save_spares(self.session, {key: self.vectors[key] for key in keys})

    def _key(self, text: str) -> bytes:
        return vector_key(self.profile, text)
