"""Checks that the JSON Schema on standard input accepts the specs in some folders, and refuses mistakes."""

import json
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

# A wrong name is no mistake here: the schema only offers names, since the engine explains a wrong one better.
MISTAKES = ["dtypes.f32 = true", "inputs.x.shpe = [1]", "kernel = [{ deterministic = 1 }]", "dim.n = 1"]


def main() -> int:
    schema = json.load(sys.stdin)
    draft = validator_for(schema, default=Draft202012Validator)
    draft.check_schema(schema)
    validator = draft(schema)
    specs = [spec for folder in sys.argv[1:] for spec in Path(folder).rglob("*.toml")]
    errors = [(spec, error) for spec in specs for error in validator.iter_errors(tomllib.loads(spec.read_text()))]
    problems = [f"{spec}: {error.message}" for spec, error in errors]
    problems += [f"accepted: {text}" for text in MISTAKES if validator.is_valid(tomllib.loads(text))]
    print(*problems, f"{len(specs)} specs, {len(problems)} problems", sep="\n")
    return 1 if problems or not specs else 0


if __name__ == "__main__":
    sys.exit(main())
