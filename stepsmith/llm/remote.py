"""What the providers behind a network share: bounded concurrency, and fields a server rejects."""

import logging
import re
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Mapping
from urllib.parse import urlsplit

from stepsmith.errors import InputError
from stepsmith.llm.cache import Delivery, Inbox
from stepsmith.llm.protocol import Message, Reply, Request
from stepsmith.settings import Settings

log = logging.getLogger(__name__)

RESUME = "Replies so far are kept; run the same command again to resume."

_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|(prompt|input)\b.{0,30}too (long|large)"
    r"|too many (input )?tokens|maximum (model|prompt) length|request too large",
    re.IGNORECASE,
)
# In the order in which they are given up, where one message names several.
_OPTIONAL_FIELDS = {
    "top_logprobs": r"top_logprobs",
    "logprobs": r"log_?probs",
    "temperature": r"temperature",
    "max_tokens": r"max_?tokens|maximum tokens",
    "max_completion_tokens": r"max_completion_tokens",
    "stop": r"\bstop(_?sequences)?\b",
    "seed": r"\bseed\b",
    "system": r"\bsystem\b|roles must alternate",
}


class RejectedError(InputError):
    """The server understood a request and found fault with its content."""


def too_long(message: str) -> bool:
    return bool(_TOO_LONG.search(message))


def brief(message: object, *secrets: str | None) -> str:
    """A server's words as one short line, without the secrets that it may echo."""
    text = str(message)
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    text = " ".join(re.sub(r"(?<=://)[^/\s]*@", "", text).split())
    return (text if len(text) <= 300 else f"{text[:300]}…").rstrip(".")


def public_url(url: str, variable: str) -> str:
    """A URL without its password and query, fit for a message or a cache key."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"{variable} is not a URL. Write it like http://localhost:8000/v1.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def conversation(request: Request, *, system: bool = True) -> list[Message]:
    """The request as chat messages; without `system`, that text opens the first user message."""
    messages = list(request.messages or [Message("user", request.prefix)])
    instructions = "\n\n".join(m.content for m in messages if m.role == "system").strip()
    turns = [message for message in messages if message.role != "system"]
    if not instructions:
        return turns
    if system and turns:
        return [Message("system", instructions), *turns]
    if turns and turns[0].role == "user":
        return [Message("user", f"{instructions}\n\n{turns[0].content}"), *turns[1:]]
    return [Message("user", instructions), *turns]


class RemoteProvider(ABC):
    delivery: Delivery = "concurrent"
    continues = False

    def __init__(self, model: str, settings: Settings) -> None:
        self.model = model
        self.settings = settings
        self._slots = threading.Semaphore(settings.jobs)
        self._lock = threading.Lock()
        self._connected = False
        self._omitted: frozenset[str] = frozenset()

    @abstractmethod
    def connect(self) -> None:
        """Build the client. Called once, before the first request."""

    @abstractmethod
    def send(self, request: Request, omit: Collection[str]) -> Reply:
        """One request, with the client's own retries. Raises only Stepsmith's errors."""

    def answer(self, requests: Mapping[str, Request], inbox: Inbox) -> None:
        with self._lock:
            if not self._connected:
                self.connect()
                self._connected = True
        waiting = deque(requests.items())
        failures: list[BaseException] = []

        def work() -> None:
            while True:
                with self._slots:
                    try:
                        key, request = waiting.popleft()
                    except IndexError:
                        return
                    try:
                        self._answer_one(key, request, inbox)
                    except BaseException as error:
                        waiting.clear()
                        failures.append(error)

        _run_workers(work, min(self.settings.jobs, len(requests)), cancel=waiting.clear)
        if failures:
            raise failures[0]

    def _answer_one(self, key: str, request: Request, inbox: Inbox) -> None:
        omit = self._omitted
        while True:
            try:
                reply = self.send(request, omit)
                break
            except RejectedError as error:
                if too_long(str(error)):
                    inbox.refuse(key, f"{error}. Lower -k, or give the model a longer context.")
                    return
                field = blamed_field(str(error).replace(self.model, ""), omit)
                if field is None:
                    raise InputError(f"{error}. Check --model and the server's log.") from None
                omit |= {field}
        # Only a success shows that the fields were the cause.
        with self._lock:
            if "temperature" in omit - self._omitted:
                log.warning("%s takes no temperature, so it uses its own.", self.model)
            self._omitted |= omit
        inbox.deliver(key, reply)


def blamed_field(message: str, omitted: Collection[str]) -> str | None:
    for field, pattern in _OPTIONAL_FIELDS.items():
        if field not in omitted and re.search(pattern, message, re.IGNORECASE):
            return field
    return None


def _run_workers(work: Callable[[], None], count: int, *, cancel: Callable[[], None]) -> None:
    # Daemon threads, unlike an executor's, let a second Ctrl-C end the process at once.
    endings = [threading.Event() for _ in range(count)]
    # Each worker enters itself, since Ctrl-C can come while its thread is being started.
    begun: list[threading.Event] = []

    def run(ending: threading.Event) -> None:
        begun.append(ending)
        try:
            work()
        finally:
            ending.set()

    def wait(events: list[threading.Event]) -> None:
        for event in events:
            while not event.wait(0.2):  # On Windows, an endless wait ignores Ctrl-C.
                pass

    try:
        for ending in endings:
            threading.Thread(target=run, args=(ending,), daemon=True).start()
        wait(endings)
    except KeyboardInterrupt:
        cancel()
        log.info("Keeping the replies that are on their way; press Ctrl-C again to drop them.")
        wait(begun)
        raise
