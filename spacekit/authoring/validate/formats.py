"""Findings and the results of cases, for other programs to read."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from spacekit.authoring.case_results import CaseReport
from spacekit.core.text import one_line, visible
from spacekit.definitions.findings import CODES, Finding


def github_annotation(finding: Finding) -> str:
    properties = {
        "file": finding.path,
        "line": finding.line,
        "col": finding.column,
        "title": f"spacekit ({finding.code})",
    }
    return _annotation(finding.severity, properties, f"{finding.message} {finding.help}")


def _annotation(severity: str, properties: Mapping[str, object], message: str) -> str:
    """A workflow command of GitHub Actions. No text in it can end a property or the line."""
    listed = ",".join(
        f"{name}={_github_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    return f"::{severity} {listed}::{_github_escaped(message)}"


def _github_escaped(text: str) -> str:
    return visible(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def sarif(findings: Sequence[Finding]) -> dict[str, Any]:
    """A SARIF 2.1.0 log."""
    from importlib.metadata import version  # It is slow to import.

    codes = sorted({finding.code for finding in findings})
    rules = [
        {
            "id": code,
            "shortDescription": {"text": CODES[code].summary},
            "defaultConfiguration": {"level": CODES[code].severity},
        }
        for code in codes
    ]
    driver = {"name": "spacekit", "version": version("spacekit-memory"), "rules": rules}
    results = [_sarif_result(finding, codes.index(finding.code)) for finding in findings]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
        ],
    }


def _sarif_result(finding: Finding, rule: int) -> dict[str, Any]:
    location = {
        "artifactLocation": {"uri": quote(os.fsencode(finding.path))},
        "region": {"startLine": finding.line, "startColumn": finding.column},
    }
    # In a SARIF message, braces mark a placeholder and `[text](target)` a link.
    text = f"{finding.message} {finding.help}".replace("{", "{{").replace("}", "}}")
    return {
        "ruleId": finding.code,
        "ruleIndex": rule,
        "level": finding.severity,
        "message": {"text": text.replace("](", "] (")},
        "locations": [{"physicalLocation": location}],
    }


def github_case_annotations(report: CaseReport) -> Iterator[str]:
    yield from map(github_annotation, report.findings)
    for case in report.failed:
        for failure in case.failures:
            place = {"file": case.path, "line": failure.line, "title": f"spacekit ({case.name})"}
            yield _annotation("error", place, "\n".join(failure.describe()))


def junit(report: CaseReport) -> str:
    """JUnit's XML, with a suite for each file. A mistake in a file is a case with an error."""
    root, suites = Element("testsuites", name="spacekit"), dict[str, Element]()

    def add(path: str, line: int, name: str) -> Element:
        if path not in suites:
            suites[path] = SubElement(root, "testsuite", name=_xml(path))
        about = {"name": _xml(name), "classname": _xml(path), "file": _xml(path), "line": str(line)}
        return SubElement(suites[path], "testcase", about)

    for finding in report.findings:
        element = add(finding.path, finding.line, f"line {finding.line}: {finding.code}")
        SubElement(element, "error", message=_xml(finding.message)).text = _xml(finding.help)
    for case in report.cases:
        element = add(case.path, case.line, case.name)
        if case.failures:
            lines = [line for failure in case.failures for line in failure.describe()]
            SubElement(element, "failure", message=_xml(lines[0])).text = "\n".join(
                map(_xml, lines)
            )
    for parent in (root, *suites.values()):
        for total, tag in ("tests", "testcase"), ("failures", "failure"), ("errors", "error"):
            parent.set(total, str(len(list(parent.iter(tag)))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _xml(text: str) -> str:
    """XML has no way to write control characters or these two."""
    return re.sub("[\ufffe\uffff]", "\N{REPLACEMENT CHARACTER}", one_line(visible(text)))
