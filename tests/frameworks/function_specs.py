"""Turns the oracle's reference formulas into specs, so that frameworks are tested on every form of each function."""

import json
import math
import re
from pathlib import Path

RESULTS = Path(__file__).parents[2] / "oracles/tests/reference/results.tsv"
SPECIAL = ["nan", "inf", "-inf", "-0"]
# Known failures: text that the formula contains, mapped to the reason, the kind of failure and the device.
KNOWN = {
    "scaled_dot_product_attention": ("JAX takes attention's softmax in f32, even of f64", "accuracy", "JAX 0.10.*"),
    "to_bits(spread": ("XLA's exp2 of an integer is not exact", "accuracy", "JAX 0.10.*"),
    "trunc(halves), round(halves)": ("Burn rounds -0.5 to +0", "accuracy", "Burn 0.22.*"),
    "ends // -1": ("Burn panics where an integer division overflows", "crash", "Burn 0.22.*"),
}


def nested(values: list[str], shape: list[int]) -> str:
    if not shape:
        return values[0]
    step = math.prod(shape[1:])
    return f"[{', '.join(nested(values[row * step :], shape[1:]) for row in range(shape[0]))}]"


def spec(formula: str, dtype: str, lets: dict[str, str], inputs: dict[str, list[str]]) -> str | None:
    names: set[str] = set()
    pending = [formula]
    while pending:
        fresh = set(re.findall(r"\b[a-z_]\w*\b(?![(=])", pending.pop())) - names
        names |= fresh
        pending += [lets[name] for name in fresh & lets.keys()]
    used = {name: inputs[name] for name in inputs if name in names}
    # A TOML integer is an i64, so u64 inputs cannot be written.
    if not used or any(kind == "u64" for kind, *_ in used.values()):
        return None
    lines = ['dtypes = ["f64"]', "only_examples = true", f"about = {json.dumps(formula)}"]
    lines += [f"let.{name} = {json.dumps(lets[name])}" for name in lets if name in names]
    lines.append(f'outputs.result = {{ value = {json.dumps(formula)}, dtype = "{dtype}" }}')
    example = ["[[example]]"]
    # A value that a device may flush has no certain bits.
    special = json.dumps(SPECIAL + ["subnormal"] * ("to_bits" in formula))
    for name, (kind, lengths, values) in used.items():
        shape, allow = [int(length) for length in lengths.split()], f", allow = {special}" * (kind == "f64")
        lines.append(f'inputs.{name} = {{ shape = {shape}, dtype = "{kind}"{allow} }}')
        example.append(f"inputs.{name} = {nested(values.split(), shape)}")
    for reason, kind, device in (entry for part, entry in KNOWN.items() if part in formula):
        example += ["[[known]]", f'reason = "{reason}"', f'kind = "{kind}"', f'device = "{device}"']
    return "\n".join(lines + example) + "\n"


def write_all(folder: Path) -> None:
    lets, inputs = {}, {}
    for number, line in enumerate(RESULTS.read_text().splitlines(), 1):
        kind, *fields = line.split("\t")
        if kind == "input":
            inputs[fields[0]] = fields[1:]
        elif kind == "let":
            lets[fields[0]] = fields[1]
        # A formula with no finite result is skipped: its trial would check nothing, and fail as `vacuous`.
        elif kind == "case" and re.search(r"\d", fields[3]) and (text := spec(fields[0], fields[1], lets, inputs)):
            (folder / f"line_{number}.toml").write_text(text)
