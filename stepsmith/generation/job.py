"""The main job: procedures in, test files out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepsmith.errors import InputError
from stepsmith.files import write_atomic
from stepsmith.generation.options import choose_options
from stepsmith.generation.planning.outline import Outline
from stepsmith.generation.planning.targets import Case, Planner, Target
from stepsmith.generation.recipes.stepwise.drafter import Drafter
from stepsmith.generation.recipes.stepwise.prompts import prompt_tokens
from stepsmith.generation.results import Estimate, GeneratedTest, Generation
from stepsmith.generation.scheduler import Drafts, draft_all, first_requests
from stepsmith.generation.trial import Trial, with_rejection
from stepsmith.generation.writing.discovery import make_discoverable
from stepsmith.generation.writing.function import Drafted
from stepsmith.generation.writing.module import write_module
from stepsmith.kb import KnowledgeBase
from stepsmith.kb.mining.generated import find_tests
from stepsmith.kb.symbols.module import parse_module, saved_like
from stepsmith.kb.symbols.paths import absolute
from stepsmith.llm import MaskedModel, Model, Request, Usage, open_model
from stepsmith.marks import Reading
from stepsmith.outputs import Output, check_outputs
from stepsmith.records import Progress, Shape, no_progress, texts_of
from stepsmith.review.existing import content_of
from stepsmith.review.merging import Merger
from stepsmith.review.outputs import PAGE
from stepsmith.review.reporting import new_steps, other_conflicts, revised_steps
from stepsmith.runner import RunOptions
from stepsmith.settings import Settings, load_settings

PathLike = str | Path


def generate(
    documents: PathLike | Iterable[PathLike],
    out: PathLike = "generated",
    *,
    kb: KnowledgeBase | PathLike | None = None,
    model: str | Model | None = None,
    places: Mapping[str, PathLike] | None = None,
    like: str = "",
    force: bool = False,
    report: PathLike | None = None,
    dry_run: bool = False,
    encoding: str | None = None,
    columns: Sequence[str] = (),
    unvalidated: bool = False,
    without: Sequence[str] = (),
    min_confidence: float = 0.0,
    stepwise: bool = False,
    seed: int = 0,
    run: bool = False,
    python: str = "",
    test_timeout: float = 300,
    memory: int = 4096,
    pass_env: Sequence[str] = (),
    settings: Settings | None = None,
    progress: Progress = no_progress,
) -> Generation:
    """Write a test for each procedure in some documents or folders, or update the one it has.

    `out` is a .py file or a folder. `places` gives some procedures, by id, a file or folder of
    their own. The other arguments are the command's flags; whatever is not given comes from
    `settings`, and those from the environment and pyproject.toml. Several calls can share one
    open `model`, and with it each round of a batch.
    """
    settings = settings or load_settings()
    if model:
        settings = replace(settings, model=model if isinstance(model, str) else model.spec)
    page = Path(report) if report else None
    if page and page.resolve() == Path(out).resolve():
        raise InputError(f"--out and --report both write {page}. Name two places.")
    check_outputs(Output(page, "--report", PAGE), force=force)
    recipe = choose_options(settings, texts_of(without))
    recipe = replace(recipe, min_confidence=min_confidence, stepwise=stepwise, seed=seed)
    if not isinstance(kb, KnowledgeBase):
        kb = KnowledgeBase.open(
            kb or settings.kb, embedder=settings.embedder, models=settings.models
        )
    if model is None or isinstance(model, str):
        model = open_model(settings, kb.cache / "replies")
    model = MaskedModel(model, kb.masker) if model else None
    drafter = Drafter(kb, recipe, model, progress=progress)
    paths = [documents] if isinstance(documents, str | Path) else documents
    reading = Reading(encoding=encoding, columns=texts_of(columns), unvalidated=unvalidated)
    own = {case: Path(place) for case, place in (places or {}).items()}
    job = Job(
        list(map(Path, paths)),
        Path(out),
        drafter,
        places=own,
        like=like,
        force=force,
        reading=reading,
    )
    if dry_run:
        return job.estimate()
    trial = None
    if run:
        limits = RunOptions(
            python=python, timeout=test_timeout, memory_mb=memory, pass_env=texts_of(pass_env)
        )
        homes = {Path(pair.root) for pair in kb.pairs if pair.root and pair.test}
        trial = Trial([home for home in homes if home.exists()], [Path(out), *own.values()], limits)
    result = job.run(trial)
    if page:
        from stepsmith.review.report import render_report

        try:
            write_atomic(page, render_report(result, kb, page))
        except InputError as error:
            return replace(result, failures=(*result.failures, str(error)))
    return result


@dataclass(frozen=True)
class Composed:
    """A file's new text, not yet written."""

    target: Target
    source: str
    tests: Sequence[GeneratedTest]


class Job:
    """Reads the documents and plans the files. `run` drafts, composes and writes them."""

    def __init__(
        self,
        documents: Sequence[Path],
        out: Path,
        drafter: Drafter,
        *,
        places: Mapping[str, Path] | None = None,
        like: str = "",
        force: bool = False,
        reading: Reading | None = None,
    ) -> None:
        self.drafter = drafter
        self.reading = reading or Reading()
        planner = Planner(drafter, self.reading, like=like, force=force)
        self.targets = planner.targets(documents, out, places or {})
        self.failures, self.notes = planner.failures, planner.notes
        drafter.kb.masker.keep(case.plan.procedure for t in self.targets for case in t.cases)

    @property
    def _outlines(self) -> list[Outline]:
        return [case.plan.outline for target in self.targets for case in target.cases]

    def requests(self) -> list[Request]:
        """What the model would be asked first."""
        return first_requests(self.drafter, self._outlines)

    def estimate(self) -> Generation:
        requests = self.requests()
        estimate = Estimate(
            paths=tuple(target.path for target in self.targets),
            steps=sum(len(case.plan.steps) for target in self.targets for case in target.cases),
            calls=len(requests),
            input_tokens=sum(map(prompt_tokens, requests)),
        )
        failures, notes = tuple(self.failures), tuple(self.notes)
        return Generation(tests=(), failures=failures, notes=notes, estimate=estimate)

    def run(self, trial: Trial | None = None) -> Generation:
        drafter = self.drafter
        tests: list[GeneratedTest] = []
        for done, (target, composed) in enumerate(zip(self.targets, self._drafted(), strict=True)):
            drafter.progress("Writing tests", done, len(self.targets))
            try:
                if isinstance(composed, InputError):
                    raise composed
                if trial:
                    composed = self._tried(composed, trial)
                self.write(composed)
                homes = [Path.cwd(), *drafter.kb.roots]
                notes = make_discoverable(target.path, composed.source, homes)
                tests += (replace(test, notes=(*test.notes, *notes)) for test in composed.tests)
            except InputError as error:
                is_named = str(target.path) in str(error)
                self.failures.append(str(error) if is_named else f"{target.path}: {error}")
        if not tests:
            raise InputError("\n".join(self.failures))
        return Generation(
            tests=tuple(tests),
            failures=tuple(self.failures),
            notes=tuple(self.notes),
            calibrated=drafter.calibrated,
            usage=replace(drafter.model.usage) if drafter.model else Usage(),
        )

    def _tried(self, composed: Composed, trial: Trial) -> Composed:
        """Run the file's tests, and draft again each step whose own code broke."""
        drafter, target = self.drafter, composed.target
        # Each step may break once for each repair, and once more to be given up.
        steps = sum(len(case.plan.steps) for case in target.cases)
        rounds = (drafter.recipe.repairs + 1) * steps if drafter.recipe.repair else 0
        while True:
            findings = trial.run(target.path, composed.source, composed.tests)
            cases = [
                replace(case, plan=with_rejection(case.plan, finding, drafter))
                for case, finding in zip(target.cases, findings, strict=True)
            ]
            if not rounds or cases == list(target.cases):
                tests = [f.applied_to(t) for f, t in zip(findings, composed.tests, strict=True)]
                return replace(composed, tests=tests)
            target, rounds = replace(target, cases=cases), rounds - 1
            drafts = draft_all(drafter, [case.plan.outline for case in cases])
            composed = self.compose(target, list(map(_test_of, cases, drafts)))

    def _drafted(self) -> list[Composed | InputError]:
        """Each target is composed once its tests are drafted, while others wait for the model."""
        targets = self.targets
        owners = [(n, case) for n, target in enumerate(targets) for case in target.cases]
        tests: list[dict[int, Drafted]] = [{} for _ in targets]
        files: dict[int, Composed | InputError] = {}

        def take(place: int, drafts: Drafts) -> None:
            n, case = owners[place]
            tests[n][place] = _test_of(case, drafts)
            if len(tests[n]) == len(targets[n].cases):
                try:
                    files[n] = self.compose(targets[n], [tests[n][p] for p in sorted(tests[n])])
                except InputError as error:
                    files[n] = error

        draft_all(self.drafter, self._outlines, take)
        return [files[n] for n in range(len(targets))]

    def compose(self, target: Target, drafted: Sequence[Drafted]) -> Composed:
        """The text that a target's file would have. Nothing is written."""
        if target.existing:
            return self._merge(target, drafted)
        dependencies = self.drafter.checker.dependencies
        file = write_module(drafted, target.frame(), target.path, dependencies, self.reading)
        module = parse_module(file.source, absolute(target.path), target.path.stem)
        found = find_tests(module, file.ledgers, dependencies.kb.markers)
        tests = [
            replace(_result(target, test, file.notes), steps=tuple(new_steps(test, placed)))
            for test, placed in zip(file.tests, found, strict=True)
        ]
        return Composed(target, file.source, tests)

    def _merge(self, target: Target, drafted: Sequence[Drafted]) -> Composed:
        assert target.existing and target.setting
        drafter = self.drafter
        merger = Merger(target.existing, target.setting, target.frame, self.reading)
        cases = list(zip(target.cases, drafted, strict=True))
        outcomes = {t.name: merger.revise(case.revision, t) for case, t in cases if case.revision}
        new = [test for case, test in cases if not case.revision]
        added = {test.name: test for test in (merger.add(new) if new else ())}
        source = merger.source()
        module = parse_module(source, absolute(target.path), target.path.stem)
        everything = find_tests(module, merger.ledgers, drafter.kb.markers)
        found = {test.outline.node.name: test for test in everything if test}
        checker = drafter.checker if drafter.recipe.checks else None
        tests = []
        for case, test in cases:
            result = _result(target, test, tuple(merger.notes), is_new=not case.revision)
            placed = found[test.name]
            if revision := case.revision:
                steps = revised_steps(revision, outcomes[test.name], placed, module, checker)
                is_same = source == target.existing.module.source
                result = replace(
                    result,
                    change="unchanged" if is_same else "updated",
                    removed=tuple(step.text for _, step in revision.comparison.removed),
                    conflicts=tuple(other_conflicts(placed)),
                )
            else:
                steps = new_steps(added[test.name], placed)
            tests.append(replace(result, steps=tuple(steps)))
        return Composed(target, source, tests)

    def write(self, composed: Composed) -> None:
        target = composed.target

        def guard() -> None:
            # Drafting can take long enough for someone to have edited the file meanwhile.
            if content_of(target.path) != target.content:
                raise InputError(
                    f"{target.path} changed while its steps were drafted. Run this again."
                )

        if not target.existing:
            write_atomic(target.path, composed.source, guard=guard)
        elif composed.source != target.existing.module.source:
            content = saved_like(target.content or b"", composed.source)
            write_atomic(target.path, content, guard=guard)
        else:
            guard()


def _test_of(case: Case, drafts: Drafts) -> Drafted:
    """With a draft for every step. A kept step's is its code."""
    plan, revision = case.plan, case.revision
    return Drafted(
        case.name, plan, revision.combine(plan, drafts) if revision else plan.combine(drafts)
    )


def _result(
    target: Target, test: Drafted, notes: tuple[str, ...], *, is_new: bool = True
) -> GeneratedTest:
    donor = target.frame().donor if is_new else Shape()
    return GeneratedTest(
        procedure=test.plan.procedure,
        path=target.path,
        name=test.name,
        steps=(),
        like=f"{donor.file}::{donor.test}" if donor.test else "",
        notes=notes,
    )
