"""Findings for other programs to read."""

import os
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from spacekit.definitions.findings import CODES, Finding
from spacekit.text import visible


def github_annotation(finding: Finding) -> str:
    properties = {
        "file": finding.path,
        "line": finding.line,
        "col": finding.column,
        "title": f"spacekit ({finding.code})",
    }
    return annotation(finding.severity, properties, f"{finding.message} {finding.help}")


def annotation(severity: str, properties: Mapping[str, object], message: str) -> str:
    """A workflow command of GitHub Actions. No text in it can end a property or the line."""
    listed = ",".join(
        f"{name}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    return f"::{severity} {listed}::{_escaped(message)}"


def _escaped(text: str) -> str:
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
    results = [_result(finding, codes.index(finding.code)) for finding in findings]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
        ],
    }


def _result(finding: Finding, rule: int) -> dict[str, Any]:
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
