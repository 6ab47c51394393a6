"""Prints the functions and imports of the Python source on standard input, as JSON. The source is not run."""

import ast
import json
import sys


def is_device_code(function: ast.FunctionDef) -> bool:
    """Only a wrapper can launch a Triton kernel."""
    callees = [node.func if isinstance(node, ast.Call) else node for node in function.decorator_list]
    return any(ast.unparse(callee).split(".")[0] == "triton" or ast.unparse(callee) == "jit" for callee in callees)


def required_parameters(function: ast.FunctionDef) -> list[tuple[str, str]]:
    """The name and annotation of each positional parameter that has no default."""
    positional = function.args.posonlyargs + function.args.args
    required = positional[: len(positional) - len(function.args.defaults)]
    return [(node.arg, ast.unparse(node.annotation) if node.annotation else "") for node in required]


def main() -> None:
    try:
        tree = ast.parse(sys.stdin.buffer.read(), sys.argv[1])
    except SyntaxError as error:
        sys.exit(f"{error.filename}:{error.lineno}: {error.msg}")
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    public = [node for node in functions if not node.name.startswith("_") and not is_device_code(node)]
    modules = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and not node.level]
    outline = {
        "functions": [(function.name, required_parameters(function)) for function in public],
        "packages": [module.split(".")[0] for module in modules],
    }
    json.dump(outline, sys.stdout)


main()
