"""Tests the JSON Schema that `kernspec schema` prints for editors: it accepts every spec here, and rejects mistakes."""

import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

REPOSITORY = Path(__file__).resolve().parents[2]
SPECS = [
    path.relative_to(REPOSITORY).as_posix()
    for pattern in ("specs/**/*.toml", "examples/*/specs/**/*.toml", "tests/zoo/*/spec.toml")
    for path in sorted(REPOSITORY.glob(pattern))
]
# An unknown dtype or operation is not listed: the schema only suggests those, since kernspec explains them better.
MISTAKES = ["dtypes.f32 = true", "inputs.x.shpe = [1]", "kernel = [{ deterministic = 1 }]", "dim.n = 1"]


@pytest.fixture(scope="module")
def validator(kernspec):
    schema = json.loads(kernspec("schema"))
    draft = validator_for(schema, default=Draft202012Validator)
    draft.check_schema(schema)
    return draft(schema)


@pytest.mark.parametrize("spec", SPECS)
def test_a_valid_spec_is_accepted(validator, spec):
    table = tomllib.loads((REPOSITORY / spec).read_text(encoding="utf-8"))
    assert [error.message for error in validator.iter_errors(table)] == []


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_is_rejected(validator, text):
    assert not validator.is_valid(tomllib.loads(text))
