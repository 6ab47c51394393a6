"""Follows the Python tutorial. In its console output, `…` matches any text and lines may be left out."""

import re
import subprocess
import sys


def test_the_tutorial_happens_as_written(repository, tmp_path, pytestconfig):
    page, file, runs = (repository / "docs/python-tutorial.md").read_text(), tmp_path / "test_norm.py", 0
    plugins = [f"-p{name}" for name in pytestconfig.getoption("plugins")]
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        first, *rest = text.splitlines()
        if language == "python":
            file.write_text(text)
        elif language == "diff":
            file.write_text(file.read_text().replace(rest[0][1:], rest[1][1:]))
        elif language == "console":
            command = [sys.executable, "-m", *first.split()[1:], *plugins]
            unread = printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
            for piece in re.split("[\n…]", "\n".join(rest)):
                assert piece in unread, printed
                unread = unread[unread.index(piece) + len(piece) :]
            runs += 1
    assert runs == 3
