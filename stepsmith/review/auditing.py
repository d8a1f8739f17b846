"""`check --model`: a model reads each test beside its steps, and names the claims that it skips."""

from collections.abc import Sequence
from dataclasses import replace

from stepsmith.generation.audit import Audit, audit_request, read_audit
from stepsmith.generation.brief.own_file import visible_lines
from stepsmith.kb.mining.outline import functions_of
from stepsmith.kb.symbols import Module, read_module
from stepsmith.llm import Model
from stepsmith.records import Progress, no_progress
from stepsmith.review.findings import CheckedTest, CheckReport, Finding

_UNREADABLE = "the model's audit could not be read, so this test's claims were not followed up"


def audit_tests(
    tests: Sequence[tuple[Module, str, str, Sequence[str]]],
    model: Model,
    progress: Progress = no_progress,
) -> list[Audit | None]:
    """Each test is its file, its name, its title and its steps. None is an unreadable reply."""
    shown = [visible_lines(module, name.rpartition(".")[2]) for module, name, _, _ in tests]
    pairs = list(zip(tests, shown, strict=True))
    requests = [audit_request(title, steps, lines) for (_, _, title, steps), lines in pairs]
    replies = zip(model.complete(requests, progress=progress), pairs, strict=True)
    return [read_audit(reply, len(test[3]), lines) for reply, (test, lines) in replies]


def audited(report: CheckReport, model: Model, progress: Progress = no_progress) -> CheckReport:
    """The report with a finding for each claim that nothing checks. It costs one call a test."""
    tests = list(report.tests)
    modules = {path: read_module(path.resolve()) for path in {t.path for t in tests if t.steps}}
    starts = {
        (path, outline.name): outline.node.lineno
        for path, module in modules.items()
        for outline in functions_of(module)
        if outline.is_test
    }
    places = [n for n, test in enumerate(tests) if test.steps and (test.path, test.name) in starts]
    asked = [
        (modules[test.path], test.name, test.case or test.name, [step.text for step in test.steps])
        for test in (tests[place] for place in places)
    ]
    for place, audit in zip(places, audit_tests(asked, model, progress), strict=True):
        test = tests[place]
        tests[place] = _with_audit(test, audit, starts[test.path, test.name])
    return replace(report, tests=tuple(tests))


def _with_audit(test: CheckedTest, audit: Audit | None, start: int) -> CheckedTest:
    if audit is None:
        doubt = Finding(kind="doubt", line=start, message=_UNREADABLE)
        return replace(test, doubts=(doubt, *test.doubts))
    steps, findings = list(test.steps), list(test.findings)
    for place, gaps in audit.gaps.items():
        step = steps[place]
        # A step that is missing or has no code is reported already.
        if step.line and step.status in ("ok", "doubt"):
            steps[place] = replace(step, status="unresolved")
            findings += (
                Finding(kind="unresolved", line=step.line, message=gap, step=step.label)
                for gap in gaps
            )
    findings.sort(key=lambda finding: finding.line)
    return replace(test, steps=tuple(steps), findings=tuple(findings))
