"""What `prove` found earlier, as `check` and `generate` report it. Nothing is run."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from stepsmith.checks.static import IGNORE
from stepsmith.generation.results import GeneratedStep, GeneratedTest
from stepsmith.kb.mining.outline import Outline
from stepsmith.kb.symbols import Module
from stepsmith.review.findings import CheckedTest, Finding, TracedStep

if TYPE_CHECKING:
    from stepsmith.proving import TestProof


def _findings(proof: "TestProof", outline: Outline, module: Module) -> Iterator[Finding]:
    """A step that cannot fail is a fault. One that also has a sound check is a doubt."""
    ends = {
        m.line: section.span(module)[1] for section in outline.sections for m in section.markers
    }
    for step in (step for step in proof.steps if step.has_vacuous_check):
        lines = module.lines[step.line - 1 : ends.get(step.line, outline.node.end_lineno)]
        if any(IGNORE in line.partition("#")[2] for line in lines):
            continue
        if step.verdict == "vacuous":
            why = f"its check cannot fail: {step.reason}"
            yield Finding(kind="code", line=step.line, message=why, cause="cannot-fail")
        else:
            yield Finding(kind="doubt", line=step.line, message=step.reason)


def checked_with(
    test: CheckedTest, proof: "TestProof", outline: Outline, module: Module
) -> CheckedTest:
    # A verdict says nothing of a step whose words have changed since.
    drifted = {step.line for step in test.steps if step.status == "drift"}
    broken = {finding.line for finding in test.findings if finding.kind == "code"}
    labels = {step.line: step.label for step in test.steps}
    found = {
        finding.line: replace(finding, step=labels.get(finding.line, ""))
        for finding in _findings(proof, outline, module)
        if finding.line not in drifted | broken
    }
    verdicts = {step.line: step.verdict for step in proof.steps if step.line not in drifted}

    def traced(step: TracedStep) -> TracedStep:
        finding = found.get(step.line or 0)
        status = finding.kind if finding and step.status in ("ok", "doubt") else step.status
        return replace(step, status=status, verdict=verdicts.get(step.line or 0, ""))

    return replace(test, steps=tuple(map(traced, test.steps))).with_findings(found.values())


def generated_with(
    test: GeneratedTest, proof: "TestProof", outline: Outline, module: Module
) -> GeneratedTest:
    found = {finding.line: finding for finding in _findings(proof, outline, module)}
    proofs = {step.line: step for step in proof.steps}

    def proved(step: GeneratedStep) -> GeneratedStep:
        if step.trouble == "drifted":
            return step
        finding = found.pop(step.line or 0, None)
        step = replace(step, proof=proofs.get(step.line or 0))
        if not finding or step.trouble == "broken":
            return step
        trouble = "broken" if finding.kind == "code" else step.trouble
        return replace(step, trouble=trouble, problems=(*step.problems, finding.message))

    steps = tuple(map(proved, test.steps))
    # What is left is about steps that a person added to the test.
    lines = {step.line for step in steps}
    faults = [f.located for f in found.values() if f.kind == "code" and f.line not in lines]
    unproven = f"The test is {proof.status}. {proof.reason}" if proof.status != "green" else ""
    return replace(test, steps=steps, faults=(*test.faults, *faults), unproven=unproven)
