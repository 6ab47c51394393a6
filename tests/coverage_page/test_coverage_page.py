"""Generates docs/coverage.md from the reports of real runs, and fails if the committed page differs.

COVERAGE_REPORTS names the folder of reports. With KERNSPEC_BLESS=1 the page is rewritten.
"""

import json
import os
from collections import Counter
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/coverage.md"
TEMPLATE = """\
# Coverage

The results of running [the catalogue](catalogue.md) on each backend, at seed 0 and the standard depth.
`.ci/extended coverage` repeats those runs and fails if this page differs from their reports.
`kernspec coverage REPORT...` prints the full matrix of operations and backends.

`cpu-avx512` is left out, so that any x86-64 host with AVX2 can check this page. On a host with AVX-512, `.ci/run`
requires the catalogue to pass on it too. [Development](development.md#figures) has the result of such a run.

## Results

{results}

## Direct kernels

These operations passed with a kernel written for the backend, in at least one dtype. The other trials ran as
[composites](catalogue.md#composites).

{direct}

## Operations

Required ids are in bold. `A = b` marks an alias.

{operations}
"""


def table(headings, rows):
    lines = [f"| {' | '.join(row)} |" for row in [headings, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


def results_row(backend, column, trials):
    # A device's name is left out because it differs between hosts: PoCL's includes the CPU model.
    if not column["device"]:
        return [f"`{backend}`", "never ran", "-", "-", "-", "-"]
    device = "hardware" if column["device"]["class"] == "hardware" else "software or emulator"
    statuses = Counter(trial["status"] for trial in trials if trial["backend"] == backend)
    counts = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
    shares = ["{passed}/{of}".format(**column[key]) for key in ("required_ids", "operations", "domains")]
    return [f"`{backend}`", device, counts, *shares]


def direct_rows(matrix):
    passed_directly = {"status": "passed", "execution": "direct"}
    operations = [row for row in matrix["operations"] if "alias_of" not in row]
    for backend in matrix["backends"]:
        if ids := [row["id"] for row in operations if passed_directly in row["cells"][backend]["dtypes"].values()]:
            yield [f"`{backend}`", ", ".join(ids)]


def operation_rows(matrix):
    def name(row):
        id = f"**{row['id']}**" if row["required"] else row["id"]
        return f"{id} = {row['alias_of']}" if "alias_of" in row else id

    for domain in matrix["domains"]:
        yield [domain, ", ".join(name(row) for row in matrix["operations"] if row["domain"] == domain)]


def generate(kernspec, paths):
    reports = [json.loads(path.read_text(encoding="utf-8")) for path in paths]
    assert {(report["seed"], report["depth"]) for report in reports} == {(0, "standard")}
    trials = [trial for report in reports for trial in report["trials"]]
    matrix = json.loads(kernspec("coverage", "--format", "json", *paths))
    del matrix["backends"]["cpu-avx512"]
    results = [results_row(backend, column, trials) for backend, column in matrix["backends"].items()]
    return TEMPLATE.format(
        results=table(["Backend", "Device", "Trials", "Required ids", "All operations", "Domains"], results),
        direct=table(["Backend", "Operations"], direct_rows(matrix)),
        operations=table(["Domain", "Operations"], operation_rows(matrix)),
    )


def test_the_page_matches_the_reports(kernspec):
    page = generate(kernspec, sorted(Path(os.environ["COVERAGE_REPORTS"]).resolve().glob("*.json")))
    if os.environ.get("KERNSPEC_BLESS") == "1":
        PAGE.write_text(page, encoding="utf-8")
    committed = PAGE.read_text(encoding="utf-8")
    assert committed == page, "docs/coverage.md is stale: run `KERNSPEC_BLESS=1 .ci/extended coverage`"
