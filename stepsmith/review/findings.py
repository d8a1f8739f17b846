"""What `check` reports, and its forms for other tools."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

from stepsmith.files import spreadsheet_cell

Kind = Literal["unreadable", "drift", "unresolved", "conflict", "code", "unlearned", "doubt"]

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TRACE_COLUMNS = (
    "requirement",
    "case",
    "step",
    "test",
    "line",
    "file",
    "text",
    "status",
    "verdict",
)


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: Kind
    line: int
    message: str
    step: str = ""
    """The step's label in the procedure."""
    cause: str = ""
    """For `code` and `doubt`, the kind of problem that the static checks found."""

    @property
    def located(self) -> str:
        return f"line {self.line}: {self.message}"


@dataclass(frozen=True, kw_only=True)
class TracedStep:
    label: str
    text: str
    line: int | None
    """None where the test lacks the step."""
    status: str
    """The kind of its first finding, or "ok"."""
    verdict: str = ""
    """What `prove` found, if that still holds."""


@dataclass(frozen=True, kw_only=True)
class CheckedTest:
    path: Path
    name: str
    """Empty where the findings are about the file as a whole, or about a case with no test."""
    case: str = ""
    procedure: str = ""
    """The document that it was generated from."""
    requirements: tuple[str, ...] = ()
    steps: tuple[TracedStep, ...] = ()
    findings: tuple[Finding, ...] = ()
    doubts: tuple[Finding, ...] = ()
    """What may be wrong. These are for a reviewer to judge, and do not fail the check."""

    def with_findings(self, more: Iterable[Finding]) -> "CheckedTest":
        found = dict.fromkeys([*self.findings, *self.doubts, *more])
        in_order = sorted(found, key=lambda finding: finding.line)
        return replace(
            self,
            findings=tuple(finding for finding in in_order if finding.kind != "doubt"),
            doubts=tuple(finding for finding in in_order if finding.kind == "doubt"),
        )

    def describe(self, finding: Finding) -> str:
        step = f"step {finding.step}: " if finding.step else ""
        return f"{self.path}:{finding.line}: {finding.kind}: {step}{finding.message}"

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "test": self.name,
            "case": self.case,
            "procedure": self.procedure,
            "requirements": list(self.requirements),
            "steps": [asdict(step) for step in self.steps],
            "findings": [asdict(finding) for finding in self.findings],
            "doubts": [asdict(doubt) for doubt in self.doubts],
        }


@dataclass(frozen=True)
class CheckReport:
    tests: tuple[CheckedTest, ...]
    files: int

    @property
    def passed(self) -> bool:
        return not any(test.findings for test in self.tests)

    def to_json(self) -> dict[str, Any]:
        tests = [test.to_json() for test in self.tests]
        return {"passed": self.passed, "files": self.files, "tests": tests}

    def to_junit(self) -> str:
        failures = sum(bool(test.findings) for test in self.tests)
        counts = {"tests": str(len(self.tests)), "failures": str(failures), "errors": "0"}
        root = ElementTree.Element("testsuites", counts)
        suite = ElementTree.SubElement(root, "testsuite", counts, name="stepsmith check")
        for test in self.tests:
            file = test.path.as_posix()
            module = file.removesuffix(".py").strip("./").replace("/", ".")
            case = ElementTree.SubElement(
                suite,
                "testcase",
                classname=module,
                name=test.name or test.case or test.path.name,
                file=file,
            )
            if test.findings:
                first = test.findings[0]
                case.set("line", str(first.line))
                failure = ElementTree.SubElement(
                    case, "failure", type=first.kind, message=first.message
                )
                failure.text = "\n".join(map(test.describe, test.findings))
            if test.doubts:
                doubts = "\n".join(map(test.describe, test.doubts))
                ElementTree.SubElement(case, "system-out").text = doubts
        ElementTree.indent(root)
        written = _NOT_IN_XML.sub("?", ElementTree.tostring(root, encoding="unicode"))
        return f'<?xml version="1.0" encoding="utf-8"?>\n{written}\n'

    def to_trace(self) -> str:
        """A row for each requirement and step, as CSV."""
        stream = io.StringIO()
        writer = csv.writer(stream)
        writer.writerow(_TRACE_COLUMNS)
        for test in self.tests:
            for requirement in test.requirements or ("",):
                for step in test.steps:
                    row = (requirement, test.case, step.label, test.name, step.line or "")
                    more = (test.path.as_posix(), step.text, step.status, step.verdict)
                    writer.writerow(map(spreadsheet_cell, (*row, *more)))
        return stream.getvalue()
