"""The main job: procedures in, test files out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.files import digest, read_text, write_atomic
from stepsmith.generation import wording
from stepsmith.generation.drafter import Drafter
from stepsmith.generation.outline import Outline, Task
from stepsmith.generation.plan import Plan, plan, steps_to_write
from stepsmith.generation.results import GeneratedStep, GeneratedTest, Generation
from stepsmith.generation.schedule import draft_all, first_requests
from stepsmith.generation.writing.donors import Donors
from stepsmith.generation.writing.frame import Frame
from stepsmith.generation.writing.function import Drafted
from stepsmith.generation.writing.ledger import blank_entries, entry_of
from stepsmith.generation.writing.module import write_module
from stepsmith.llm import Request, Usage
from stepsmith.marks import COMMENT_MARKER, content_print, read_ledgers, step_text, with_ledgers
from stepsmith.procedures import read_document
from stepsmith.records import Procedure

_LONGEST_NAME = 70


@dataclass(frozen=True)
class Target:
    """One file to write."""

    path: Path
    frame: Frame
    plans: Sequence[Plan]


class Job:
    """Reads the documents and plans the files. Nothing is asked or written until `run`."""

    def __init__(
        self,
        documents: Sequence[Path],
        out: Path,
        drafter: Drafter,
        *,
        like: str = "",
        force: bool = False,
        encoding: str | None = None,
    ) -> None:
        self.drafter = drafter
        self.force = force
        self.failures: list[str] = []
        self.notes: list[str] = []
        files = _assign_files(self._read(documents, encoding), out)
        for path in files:
            self._refuse_to_overwrite(path)
        donors = Donors(drafter.catalogue, drafter.checker.supplies.shapes)
        chosen = donors.named(like) if like else None
        self.targets = []
        for path, procedures in files.items():
            frame = chosen or donors.most_like(_english(procedures))
            self.targets.append(Target(path, frame, [self._plan(p, frame) for p in procedures]))

    def _read(self, documents: Sequence[Path], encoding: str | None) -> list[Procedure]:
        procedures = []
        for path in dict.fromkeys(documents):
            try:
                document = read_document(path, encoding=encoding)
            except InputError as error:
                self.failures.append(str(error))
                continue
            self.notes += [f"{path}: {note}" for note in document.notes]
            for procedure in document.procedures:
                if procedure.steps or procedure.expected:
                    procedures.append(procedure)
                else:
                    self.failures.append(f"{path}: {_called(procedure)} has no steps.")
        if not procedures:
            raise InputError("\n".join(self.failures))
        return procedures

    def _plan(self, procedure: Procedure, frame: Frame) -> Plan:
        drafter = self.drafter

        def as_a_whole(text: str) -> bool:
            keys = tuple(sorted(wording.read(text).keys))
            return drafter.recipe.name != "full" or keys in drafter.catalogue.by_wording

        return plan(
            procedure, frame.start, is_taken=drafter.checker.supplies.knows, as_a_whole=as_a_whole
        )

    def _refuse_to_overwrite(self, path: Path) -> None:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name another file with --out.")
        if self.force or not path.exists() or not (source := read_text(path)).strip():
            return
        ledgers = read_ledgers(source, str(path))
        if not ledgers or ledgers[0].content != content_print(source):
            how = "has been edited since it was generated" if ledgers else "was written by hand"
            raise InputError(f"{path} {how}. Choose another --out, or replace it with --force.")

    @property
    def _outlines(self) -> list[Outline]:
        return [plan.outline for target in self.targets for plan in target.plans]

    def requests(self) -> list[Request]:
        """What the model would be asked first."""
        return first_requests(self.drafter, self._outlines)

    def run(self) -> Generation:
        drafter = self.drafter
        drafts = iter(draft_all(drafter, self._outlines))
        tests: list[GeneratedTest] = []
        for done, target in enumerate(self.targets):
            drafter.progress("Writing tests", done, len(self.targets))
            drafted = [
                Drafted(name_of(p.procedure), p, p.combine(next(drafts))) for p in target.plans
            ]
            try:
                tests += self._write(target, drafted)
            except InputError as error:
                self.failures.append(f"{target.path}: {error}")
        if not tests:
            raise InputError("\n".join(self.failures))
        return Generation(
            tests=tuple(tests),
            failures=tuple(self.failures),
            notes=tuple(self.notes),
            calibrated=drafter.calibrated,
            usage=replace(drafter.model.usage) if drafter.model else Usage(),
        )

    def _write(self, target: Target, drafted: Sequence[Drafted]) -> list[GeneratedTest]:
        file = write_module(drafted, target.frame, target.path, self.drafter.checker.supplies)
        # Drafting can take long enough for someone to have edited the file meanwhile.
        self._refuse_to_overwrite(target.path)
        ledgers = [
            replace(
                ledger,
                marker=target.frame.marker if "# Step 1:" not in file.source else COMMENT_MARKER,
                entries=tuple(map(entry_of, blank_entries(t.plan.procedure), t.drafts, t.bodies)),
            )
            for ledger, t in zip(read_ledgers(file.source, ""), file.tests, strict=True)
        ]
        write_atomic(target.path, with_ledgers(file.source, ledgers))
        donor = target.frame.donor
        return [
            GeneratedTest(
                procedure=test.plan.procedure,
                path=target.path,
                name=test.name,
                steps=tuple(_results(test)),
                like=f"{donor.file}::{donor.test}" if donor.test else "",
                notes=file.notes,
            )
            for test in file.tests
        ]


def _results(test: Drafted) -> Iterable[GeneratedStep]:
    for step, draft in zip(test.plan.steps, test.drafts, strict=True):
        yield GeneratedStep(
            step=step,
            code=draft.code,
            status=draft.status,
            confidence=draft.confidence,
            problems=draft.problems,
            examples=draft.examples,
        )


def _english(procedures: Sequence[Procedure]) -> Outline:
    steps = (step for procedure in procedures for step in steps_to_write(procedure))
    return Outline(title=procedures[0].title, tasks=tuple(Task(text=step_text(s)) for s in steps))


def _called(procedure: Procedure) -> str:
    return f'"{procedure.id or procedure.title}"'


def name_of(procedure: Procedure) -> str:
    """The name of a procedure's test and file. It follows the id, if there is one."""
    label = procedure.id or procedure.title
    name = wording.identifier(f"test {label}").replace("test_test_", "test_", 1)
    if len(name.encode()) <= _LONGEST_NAME and name != "test":
        return name
    return f"{name[: _LONGEST_NAME - 10].rstrip('_')}_{digest(label)[:6]}"


def _assign_files(procedures: Sequence[Procedure], out: Path) -> dict[Path, list[Procedure]]:
    if out.suffix != ".py" and out.is_file():
        raise InputError(f"--out {out} is neither a .py file nor a folder.")
    named: dict[str, Procedure] = {}
    for procedure in procedures:
        rival = named.setdefault(name_of(procedure), procedure)
        if rival is not procedure:
            raise InputError(
                f"{_called(rival)} in {rival.source} and {_called(procedure)} in {procedure.source} "
                f"would both become {name_of(procedure)}. Give them different ids."
            )
    if out.suffix == ".py":
        return {out: list(procedures)}
    return {out / f"{name}.py": [procedure] for name, procedure in named.items()}
