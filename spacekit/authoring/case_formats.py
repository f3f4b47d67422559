"""The results of cases for other programs to read."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from spacekit.authoring.case_results import CaseReport
from spacekit.authoring.formats import annotation, github_annotation
from spacekit.text import one_line, visible


def github_annotations(report: CaseReport) -> Iterator[str]:
    yield from map(github_annotation, report.findings)
    for case in report.failed:
        for failure in case.failures:
            place = {"file": case.path, "line": failure.line, "title": f"spacekit ({case.name})"}
            yield annotation("error", place, "\n".join(failure.describe()))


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
