"""Embeds through OpenAI's API, or any endpoint that speaks it."""

import random
import threading
from array import array
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec
import toktok

from kbsync.embed.base import Embedded
from kbsync.errors import KbsyncError, TransientError
from kbsync.records import Profile

if TYPE_CHECKING:
    from openai import APIStatusError, OpenAI

MAX_INPUTS = 2_048
# No token is shorter than a byte, so this is well under the service's 300,000 tokens. Several
# requests side by side finish sooner than one.
REQUEST_BYTES = 120_000
IN_FLIGHT = 24
REQUEST_SECONDS = 60
ATTEMPTS = 5
MAX_WAIT_SECONDS = 60


class _Item(msgspec.Struct):
    index: int
    embedding: bytes | list[float]


class _Usage(msgspec.Struct):
    total_tokens: int = 0


class _Answer(msgspec.Struct):
    data: list[_Item]
    usage: _Usage | None = None


class _Refused(Exception):
    pass


def count_tokens(texts: Sequence[str]) -> list[int]:
    counts: list[int] = toktok.batch_count(texts, "cl100k_base", threads=1)
    return counts


class OpenAIEmbedder:
    slice_bytes = 400_000
    paid = True

    def __init__(self, profile: Profile, api_key: str, base_url: str | None) -> None:
        self.profile = profile
        self.api_key = api_key
        self.base_url = base_url
        self.pool = ThreadPoolExecutor(IN_FLIGHT)
        self.closed = threading.Event()
        self.lock = threading.Lock()
        self.client: OpenAI | None = None
        self.answers = 0
        self.slots = threading.Semaphore(IN_FLIGHT)
        self.spare_slots = threading.Semaphore(IN_FLIGHT - 1)

    def count(self, texts: Sequence[str]) -> list[int]:
        return count_tokens(texts)

    def embed(self, texts: Sequence[str]) -> Embedded:
        total = Embedded()
        for part in self.pool.map(self._embed_or_halve, _requests(texts)):
            _merge(total, part)
        return total

    def close(self) -> None:
        self.closed.set()
        self.pool.shutdown(wait=False, cancel_futures=True)

    def _embed_or_halve(self, texts: list[str]) -> Embedded:
        """A refusal does not say which text it means, so halving finds it."""
        try:
            return self._embed_with_retries(texts)
        except _Refused as refusal:
            if len(texts) == 1:
                return Embedded(refused={texts[0]: str(refusal)})
        result = self._embed_or_halve(texts[: len(texts) // 2])
        if not result.vectors and len(result.refused) >= 32:
            raise KbsyncError(f"the embedder refuses every text: {result.refused[texts[0]]}")
        _merge(result, self._embed_or_halve(texts[len(texts) // 2 :]))
        return result

    def _embed_with_retries(self, texts: list[str]) -> Embedded:
        # Half a second to import, which a quiet night never pays.
        import openai

        with self.lock:
            # The SDK's own retries would also retry a spent quota, and wait ten minutes.
            self.client = self.client or openai.OpenAI(
                api_key=self.api_key, base_url=self.base_url, max_retries=0, timeout=REQUEST_SECONDS
            )
        attempt, answers = 0, self.answers
        while True:
            wait = 0.25 * 2**attempt * random.uniform(0.75, 1.25)
            try:
                with self._slot():
                    return self._request(self.client, texts)
            except openai.APIConnectionError as error:
                problem = f"cannot be reached ({error.__cause__ or error})"
                busy = isinstance(error, openai.APITimeoutError)
            except openai.APIStatusError as error:
                self._raise_if_final(error)
                problem = f"answers {error.status_code}: {_message(error)}"
                busy = error.status_code == 429
                wait = _asked_wait(error) or wait * (8 if busy else 1)
            # While others get through, this one is only waiting for its turn.
            attempt = 0 if busy and answers != self.answers else attempt + 1
            answers = self.answers
            if attempt == ATTEMPTS or wait > MAX_WAIT_SECONDS or self.closed.wait(wait):
                raise TransientError(f"the embedder at {self.client.base_url} {problem}")

    @contextmanager
    def _slot(self) -> Iterator[None]:
        """A request that times out in a queue takes its slot with it, down to the last."""
        from openai import APITimeoutError

        self.slots.acquire()
        answers, retired = self.answers, False
        try:
            yield
        except APITimeoutError:
            retired = answers != self.answers and self.spare_slots.acquire(blocking=False)
            raise
        finally:
            if not retired:
                self.slots.release()

    def _request(self, client: "OpenAI", texts: list[str]) -> Embedded:
        request: dict[str, Any] = {"model": self.profile.model, "input": texts}
        if self.profile.shortened:
            request["dimensions"] = self.profile.dimensions
        # `embeddings.create` would turn every number into a Python float and back.
        raw = client.post(
            "/embeddings", cast_to=bytes, body=request | {"encoding_format": "base64"}
        )
        try:
            answer = msgspec.json.decode(raw, type=_Answer)
        except msgspec.DecodeError as error:
            raise KbsyncError(
                f"{client.base_url} did not answer with embeddings: {error}"
            ) from None
        if sorted(item.index for item in answer.data) != list(range(len(texts))):
            raise TransientError("the embedder's answer lacks some of the texts that were sent")
        vectors = {texts[item.index]: _floats(item.embedding) for item in answer.data}
        size = self.profile.dimensions
        if size and (wrong := {len(vector) // 4 for vector in vectors.values()} - {size}):
            raise KbsyncError(f"the embedder gave {wrong.pop()} dimensions, not {size}")
        self.answers += 1
        used = answer.usage.total_tokens if answer.usage else 0
        return Embedded(vectors, tokens=used or sum(self.count(texts)))

    def _raise_if_final(self, error: "APIStatusError") -> None:
        status = error.status_code
        if status in (401, 403):
            # The service's message may quote the key.
            raise KbsyncError(f"the embedder refused OPENAI_API_KEY ({status})") from None
        if "insufficient_quota" in (error.code, error.type):
            raise KbsyncError("the OpenAI account's quota is spent: check its billing") from None
        if status in (400, 413, 422):
            raise _Refused(_message(error)) from None
        if status < 500 and status not in (408, 409, 429):
            problem = f"answers {status} for model {self.profile.model}: {_message(error)}"
            raise KbsyncError(f"the embedder at {error.request.url} {problem}") from None


def _requests(texts: Sequence[str]) -> Iterator[list[str]]:
    request: list[str] = []
    total = 0
    for text in texts:
        size = len(text.encode())
        if request and (total + size > REQUEST_BYTES or len(request) == MAX_INPUTS):
            yield request
            request, total = [], 0
        request.append(text)
        total += size
    yield request


def _floats(embedding: bytes | list[float]) -> bytes:
    # Some compatible servers ignore `encoding_format`.
    return embedding if isinstance(embedding, bytes) else bytes(array("f", embedding))


def _message(error: "APIStatusError") -> str:
    return str(error.body.get("message") if isinstance(error.body, dict) else error.body)[:300]


def _asked_wait(error: "APIStatusError") -> float:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = error.response.headers.get(header, "")
        if value.replace(".", "", 1).isdecimal():
            return float(value) * unit
    return 0


def _merge(total: Embedded, part: Embedded) -> None:
    total.vectors |= part.vectors
    total.refused |= part.refused
    total.tokens += part.tokens
