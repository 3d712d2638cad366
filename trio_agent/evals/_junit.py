"""The results as JUnit XML, which CI services show."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from ._suite import Suite

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_junit(suites: Sequence[Suite]) -> bytes:
    root = ElementTree.Element("testsuites")
    for suite in suites:
        runs = suite.runs
        errors = sum(bool(run.errors) for run in runs)
        failures = sum(not run.passed for run in runs) - errors
        counts = {"tests": len(runs), "failures": failures, "errors": errors}
        parent = _add(root, "testsuite", name=suite.path, **counts)
        for run in runs:
            name, seconds = f"{run.caller} #{run.number}", f"{run.seconds:.3f}"
            case = _add(parent, "testcase", classname=suite.path.stem, name=name, time=seconds)
            if problems := run.errors + run.failures:
                problem = _add(case, "error" if run.errors else "failure", message=problems[0])
                problem.text = _clean("\n".join([*problems, f"Report: {run.report}"]))
    xml: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return xml


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {k: _clean(v) for k, v in attributes.items()})


def _clean(value: object) -> str:
    return _NOT_IN_XML.sub("\ufffd", str(value))
