"""Prints the counts that docs/development.md quotes, after the tests."""

from collections import Counter


def pytest_terminal_summary(terminalreporter):
    operations, cases, inexpressible = Counter(), Counter(), Counter()
    for report in terminalreporter.stats.get("passed", []):
        recorded = dict(report.user_properties)
        operations.update(recorded.get("cases_by_source", {}).keys())
        cases.update(recorded.get("cases_by_source", {}))
        inexpressible.update(recorded.get("inexpressible", {}))
    for source in operations:
        terminalreporter.line(f"{source}: {operations[source]} operations and {cases[source]} cases agree")
    for reason, count in inexpressible.most_common():
        terminalreporter.line(f"ONNX node tests left out: {count} with {reason}")
