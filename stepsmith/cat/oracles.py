"""Asking the target and the user's label functions, with their failures kept apart from answers."""

import logging
from collections.abc import Callable, Iterable, Mapping

from stepsmith.cat.config import fold
from stepsmith.cat.journal import Journal
from stepsmith.cat.targets import Target, TargetError
from stepsmith.errors import InputError, UnfinishedError
from stepsmith.llm.remote import RESUME, brief

log = logging.getLogger(__name__)

_ERRORS_BEFORE_A_CHECK = 3

Labeller = Callable[[str], list[str]]


class Probe:
    """The target, shared by all the runs of a command."""

    def __init__(self, target: Target, journal: Journal) -> None:
        self._target = target
        self._journal = journal
        self._errors_in_a_row = 0
        self._last_answered: str | None = None
        self._reported: set[str] = set()
        self.last_error = ""

    def behavior(self, text: str, *, afresh: bool = False) -> str | None:
        """None if the target failed on this input. A target that is down ends the command."""
        behavior = None if afresh else self._journal.get(text)
        if behavior is None:
            try:
                behavior = self._target(text)
            except TargetError as error:
                self._note(str(error))
                return None
            self._journal.put(text, behavior)
        self._errors_in_a_row, self._last_answered = 0, text
        return behavior

    def _note(self, error: str) -> None:
        self.last_error = error
        self._errors_in_a_row += 1
        if self._errors_in_a_row % _ERRORS_BEFORE_A_CHECK == 0 and self._last_answered is not None:
            try:
                self._target(self._last_answered)
            except TargetError:
                raise UnfinishedError(
                    f"the target now fails even on an input that it took before: {error}. {RESUME}"
                ) from None
        self.warn_once(f"the target failed on an input, which covers nothing: {error}.")

    def warn_once(self, message: str) -> None:
        if message not in self._reported:
            self._reported.add(message)
            log.warning("%s", message)


def labeller(function: Callable[[str], object], role: str) -> Labeller:
    """A Python judge. Its failure is a fault in the user's code, so it is not just counted."""
    known: dict[str, list[str]] = {}

    def label(text: str) -> list[str]:
        try:
            answer = function(text)
            names = [answer] if isinstance(answer, str) else [] if answer is None else answer
            # A mapping's keys would count even where their values say no.
            if isinstance(names, Iterable) and not isinstance(names, Mapping):
                names = list(names)
        except (Exception, SystemExit) as error:
            raise UnfinishedError(
                f"the {role} function raised {type(error).__name__}: {brief(error)}. {RESUME}"
            ) from error
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(
                f"the {role} function returned {brief(repr(answer))}. "
                "Make it return a list of category names."
            )
        return names

    return lambda text: known[text] if text in known else known.setdefault(text, label(text))


def sort_labels(names: Iterable[str], taxonomy: Iterable[str]) -> tuple[frozenset[str], int]:
    """The taxonomy's own names for those that it has, and the number of the others."""
    spelled = {fold(name): name for name in taxonomy}
    folded = set(map(fold, names))
    return frozenset(spelled[n] for n in folded if n in spelled), len(folded - spelled.keys())
