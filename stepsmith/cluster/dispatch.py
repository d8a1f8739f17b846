"""The client's side: keeps the workers' threads busy, and hands a lost task's work to another."""

import logging
import pickle
import queue
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from stepsmith.cluster.archives import Archive
from stepsmith.cluster.site import Work, edition
from stepsmith.errors import InputError, UnfinishedError, import_extra

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

SECONDS_TO_CONNECT = 10
_SECONDS_BETWEEN_ROLL_CALLS = 0.5
_SECONDS_OF_GRACE = 5
_SECONDS_TO_CLEAR_UP = 10
_MOST_LOSSES = 3
_RESUME = "What was finished is kept; run the same command again to resume."
_RELAY = Path(__file__).with_name("relay.py")


class Desk(Protocol):
    """Serves the topics that a kind of work adds."""

    def serve(self, task: str, topic: str, *details: Any) -> object: ...

    def forget(self, task: str) -> None:
        """The task has ended."""

    def is_owed(self) -> bool:
        """Whether something that has been paid for is still on its way."""


@dataclass
class Cluster:
    """Made by `connect`."""

    address: str
    client: Any
    patience: float
    """How many seconds to go without a worker."""
    unfit: dict[str, str] = field(default_factory=dict)
    """Why each of these workers is left out."""
    has_worked: bool = False

    def run(
        self,
        work: Work[Item, Result],
        batches: Iterable[Iterable[Item]],
        receive: Callable[[Item, Result], None],
        *,
        archives: Mapping[str, Archive],
        name_of: Callable[[Item], str],
        desk: Desk | None = None,
        most: int | None = None,
    ) -> None:
        """`receive` gets each result as it arrives. The items of a batch go to one task."""
        if waiting := deque(filter(None, map(deque, batches))):
            _Dispatch(self, work, waiting, receive, archives, name_of, desk, most).run()


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    distributed = import_extra("distributed", "cluster")
    dask = import_extra("dask", "cluster")
    setting = dask.config.get("distributed.scheduler.no-workers-timeout", None)
    with ExitStack() as stack:
        # Dask logs a traceback for each fault that is reported here in a sentence.
        for logger in map(logging.getLogger, ("distributed", "distributed.client", "tornado")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        form = "Write it like tcp://HOST:8786."
        if not address.strip():  # Dask would start a cluster of its own.
            raise InputError(f"--scheduler is empty. {form}")
        # In two steps, since one that failed to start must be closed too, or it holds up the exit.
        client = object.__new__(distributed.Client)
        stack.callback(_quietly, client.close, timeout=2)
        try:
            client.__init__(address.strip(), timeout=SECONDS_TO_CONNECT, set_as_default=False)
        except (ValueError, TypeError, RuntimeError, FileNotFoundError) as error:
            if address.startswith("tls://"):
                form = "Name the certificates in Dask's settings, under distributed.comm.tls."
            raise InputError(f"cannot use the scheduler {address} ({error}). {form}") from None
        except OSError as error:
            cause = str(error.__cause__ or error).rpartition(">: ")[2]  # After a connector's repr.
            raise UnfinishedError(
                f"no Dask scheduler answers at {address} ({cause}). "
                "Start one with `dask scheduler`, or check the address."
            ) from None
        yield Cluster(address, client, dask.utils.parse_timedelta(setting or 60))


def _quietly(action: Callable[..., object], *arguments: object, **flags: object) -> None:
    with suppress(Exception):  # The scheduler has gone, and with it what was to be closed.
        action(*arguments, **flags)


@dataclass
class _Task:
    name: str
    worker: str
    future: Any
    queue: Any
    started: bool = False
    greeted: bool = False
    dismissed: bool = False
    batch: deque[Any] = field(default_factory=deque)
    """The first of these is being done."""


@dataclass
class _Dispatch:
    cluster: Cluster
    work: Work[Any, Any]
    waiting: deque[deque[Any]]
    receive: Callable[[Any, Any], None]
    archives: Mapping[str, Archive]
    name_of: Callable[[Any], str]
    desk: Desk | None
    most: int | None

    def __post_init__(self) -> None:
        from distributed import Queue

        self._new_queue: Any = Queue
        self._name = f"stepsmith-{uuid.uuid4().hex[:12]}"
        self._inbox = self._dask(Queue, self._name, self.cluster.client)
        self._messages = queue.SimpleQueue[Any]()
        self._reader = threading.Thread(target=self._read_inbox, daemon=True)
        self._tasks: dict[str, _Task] = {}
        self._losses = Counter[str]()
        self._said: set[str] = set()
        self._next_roll_call = 0.0
        self._deserted_since: float | None = None
        self._stopping = False

    def run(self) -> None:
        """The work is another thread's, so that Ctrl-C cannot tear a reply out of its hands."""
        failures: list[BaseException] = []
        ended = threading.Event()

        def lead() -> None:
            try:
                while (self.waiting or self._busy()) and not self._stopping:
                    self._step()
            except BaseException as error:
                failures.append(error)
            _quietly(self._collect_what_is_owed)
            _quietly(self._close)
            ended.set()

        try:
            self._reader.start()
            threading.Thread(target=lead, daemon=True).start()
            while not ended.wait(0.2):  # On Windows, an endless wait ignores Ctrl-C.
                pass
        except KeyboardInterrupt:
            self._stopping = True
            ended.wait(_SECONDS_OF_GRACE + _SECONDS_TO_CLEAR_UP)
            raise
        if failures:
            raise failures[0]

    def _collect_what_is_owed(self) -> None:
        self._stopping = True
        if self.desk and self.desk.is_owed():
            log.info("Waiting up to %d s for the replies that are on their way.", _SECONDS_OF_GRACE)
            deadline = time.monotonic() + _SECONDS_OF_GRACE
            while self.desk.is_owed() and time.monotonic() < deadline:
                self._step()

    def _busy(self) -> int:
        return sum(bool(task.batch) for task in self._tasks.values())

    def _dask(self, action: Callable[..., Any], *arguments: object, **flags: object) -> Any:
        try:
            if self.cluster.client.status != "running":
                raise ConnectionError
            return action(*arguments, **flags)
        except Exception as error:  # What a closing client raises depends on the moment.
            if self.cluster.client.status == "running" and not isinstance(error, OSError):
                raise
            raise self._lost_scheduler() from error

    def _lost_scheduler(self) -> UnfinishedError:
        return UnfinishedError(f"lost the scheduler at {self.cluster.address}. {_RESUME}")

    def _read_inbox(self) -> None:
        try:
            # Waiting with a time limit would fill the scheduler's log with errors.
            while (message := self._inbox.get()) is not None:
                self._messages.put(message)
        except Exception as error:
            self._messages.put(error)

    def _step(self) -> None:
        if time.monotonic() >= self._next_roll_call:
            self._next_roll_call = time.monotonic() + _SECONDS_BETWEEN_ROLL_CALLS
            self._call_the_roll()
        try:
            message = self._messages.get(timeout=_SECONDS_BETWEEN_ROLL_CALLS / 2)
        except queue.Empty:
            return
        if isinstance(message, Exception):
            raise self._lost_scheduler()
        name, kind, content = message
        task = self._tasks.get(name)
        if kind == "frame":
            self._hear(name, task, *pickle.loads(content))
        elif task and kind == "started":
            self._start(task)
        elif task:
            status, said = content
            if status > 0 and task.batch and not task.greeted:
                self._leave_out(task, f"it cannot start Stepsmith ({said}). Install it there.")
            self._end(task, f"its process ended with status {status} {said}".strip())

    def _call_the_roll(self) -> None:
        threads = self._dask(self.cluster.client.nthreads)
        for task in list(self._tasks.values()):
            if task.worker not in threads or task.future.status in ("error", "cancelled", "lost"):
                if task.worker in threads and task.future.status == "error" and not task.started:
                    self._leave_out(task, f"it cannot run the task ({task.future.exception()}).")
                self._end(task, "the worker has gone")
        if self._stopping:
            return
        fit = {worker: n for worker, n in threads.items() if worker not in self.cluster.unfit}
        if fit:
            self._deserted_since = None
        else:
            self._wait_for_workers(list(threads))
        room = min(len(self.waiting), self.most - self._busy() if self.most else len(self.waiting))
        # Any worker may be busy with other people's tasks, so each is offered work.
        for worker, count in fit.items():
            own = [task for task in self._tasks.values() if task.worker == worker]
            for _ in range(min(count - len(own), room - sum(not s.started for s in own))):
                self._submit(worker)

    def _wait_for_workers(self, unfit: list[str]) -> None:
        address, patience = self.cluster.address, self.cluster.patience
        if unfit and not self.cluster.has_worked:
            cause = self.cluster.unfit[unfit[0]]
            raise InputError(f"no worker of {address} can do this. {unfit[0]}: {cause}")
        if self._deserted_since is None:
            self._deserted_since = time.monotonic()
            log.info("Waiting up to %g s for a worker to join %s.", patience, address)
        elif time.monotonic() - self._deserted_since > patience:
            raise UnfinishedError(
                f"{address} has had no worker for {patience:g} s. "
                f"Start one with `dask worker {address}`. {_RESUME}"
            )

    def _submit(self, worker: str) -> None:
        client, name = self.cluster.client, f"stepsmith-{uuid.uuid4().hex}"
        answers = self._dask(self._new_queue, name, client)
        code = f"{_RELAY.read_text('utf-8')}\nrelay({self._name!r}, {name!r})"
        future = self._dask(client.submit, exec, code, {}, key=name, workers=[worker])
        self._tasks[name] = _Task(name, worker, future, answers)

    def _start(self, task: _Task) -> None:
        if task.started:  # Dask has run the task again.
            self._end(task, "the worker was restarted")
            return
        task.started = True
        has_room = not self.most or self._busy() < self.most
        is_welcome = not self._stopping and task.worker not in self.cluster.unfit
        if self.waiting and has_room and is_welcome:
            task.batch = self.waiting.popleft()
            self._dask(task.queue.put, b"")
        else:
            self._dismiss(task)

    def _hear(
        self, name: str, task: _Task | None, number: int, topic: str, details: tuple[Any, ...]
    ) -> None:
        """A message with a number awaits an answer."""
        if number and (task is None or task.dismissed or self._stopping):
            return
        answer: object = None
        match topic, details:
            case "log", (level, text):
                if text not in self._said:
                    self._said.add(text)
                    log.log(level, "%s", text)
            case "chunk", (archive, offset):
                answer = self.archives[archive].chunk(offset)
            case "work" | "item" | "result" | "unfit" | "error" | "bug", _:
                if task and not task.dismissed:
                    answer = self._direct(task, topic, *details)
            case _ if self.desk:
                answer = self.desk.serve(name, topic, *details)
        if number and task and not task.dismissed:
            self._dask(task.queue.put, pickle.dumps((number, answer)))

    def _direct(self, task: _Task, topic: str, *details: Any) -> object:
        match topic, details:
            case "work", (theirs,):
                task.greeted = True
                if theirs == edition():
                    return pickle.dumps(self.work)
                self._leave_out(task, f"it has {theirs}, and this is {edition()}. Match them.")
            case "item", _:
                if task.batch:
                    return task.batch[0]
                self._dismiss(task)
            case "result", (result,):
                self.cluster.has_worked = True
                item = task.batch.popleft()
                if not task.batch and self.waiting:
                    task.batch = self.waiting.popleft()
                self.receive(item, result)
            case _ if self._stopping:
                self._dismiss(task)
            case "unfit", (cause,):
                self._leave_out(task, cause)
            case "error", (code, text):
                kind = UnfinishedError if code == UnfinishedError.exit_code else InputError
                raise kind(f"on the worker {task.worker}: {text}")
            case "bug", (trace,):
                raise RuntimeError(f"on the worker {task.worker}:\n{trace}")
        return None

    def _leave_out(self, task: _Task, cause: str) -> None:
        if task.worker not in self.cluster.unfit:
            self.cluster.unfit[task.worker] = cause
            log.warning("leaving out the worker %s: %s", task.worker, cause)
        self._dismiss(task)

    def _dismiss(self, task: _Task) -> None:
        if task.batch:
            self.waiting.appendleft(task.batch)
        task.batch, task.dismissed = deque(), True
        self._dask(task.queue.put, None)

    def _end(self, task: _Task, cause: str) -> None:
        doing = self.name_of(task.batch[0]) if task.batch and not self._stopping else ""
        self._dismiss(task)
        self._release(task)
        if self.desk:
            self.desk.forget(task.name)
        if doing:
            self._losses[doing] += 1
            if self._losses[doing] == _MOST_LOSSES:
                raise UnfinishedError(
                    f"{doing} was lost {_MOST_LOSSES} times, lastly on {task.worker} "
                    f"({cause}). It may need more memory than the workers have. {_RESUME}"
                )
            log.warning("lost %s on %s (%s); trying again.", doing, task.worker, cause)

    def _release(self, task: _Task) -> None:
        del self._tasks[task.name]
        task.future.release()
        self._dask(task.queue.close)

    def _close(self) -> None:
        """Returns once the workers have cleared up."""
        try:
            for task in list(self._tasks.values()):
                self._dismiss(task)
                if not task.started:
                    self._release(task)
            deadline = time.monotonic() + _SECONDS_TO_CLEAR_UP
            while self._tasks and time.monotonic() < deadline:
                self._step()
        finally:
            for task in list(self._tasks.values()):
                self._release(task)
            self._dask(self._inbox.put, None)
            self._reader.join(1)
            self._dask(self._inbox.close)
