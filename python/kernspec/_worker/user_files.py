"""Finds the user's own files among those that Python has imported, opened or looked for."""

from __future__ import annotations

import csv
import glob
import importlib.machinery
import json
import os
import site
import sys
import sysconfig
import tempfile
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit


def as_folder(path: str) -> str:
    return os.path.join(os.path.realpath(path), "")


def file_of(module_name: str) -> object:
    # A lazy module may run code when an attribute is missing, so its dictionary is read instead.
    return getattr(sys.modules.get(module_name), "__dict__", {}).get("__file__")


def installed_from_source(folders: Iterable[str]) -> Iterator[str]:
    """The files of the packages that were installed from a folder on this machine, as by `pip install .`."""
    for folder in folders:
        for origin in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "direct_url.json")):
            try:
                with open(origin, "rb") as file:
                    url = urlsplit(json.load(file)["url"])
                source = unquote(url.path).lstrip("/" if os.name == "nt" else "")
                if url.scheme == "file" and os.path.isdir(source):
                    with open(os.path.join(os.path.dirname(origin), "RECORD"), encoding="utf-8") as record:
                        yield from (os.path.realpath(folder + row[0]) for row in csv.reader(record) if row)
            except (OSError, ValueError, KeyError):
                continue  # A package with damaged records is not one that pip has just installed.


def mapped_files() -> list[str]:
    """Includes the libraries that a native module needs. Only Linux lists them."""
    if not os.path.exists("/proc/self/maps"):
        return []
    with open("/proc/self/maps", errors="replace") as maps:
        return [line[line.index("/") : -1] for line in maps if "/" in line and not line.endswith("(deleted)\n")]


class UserFiles:
    """Reports each path once. A kernel may import at any time, so the worker asks after every request."""

    def __init__(self) -> None:
        installed = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
        worker = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        folders = {as_folder(folder) for folder in [*installed, *site.getsitepackages(), site.getusersitepackages()]}
        self.other_folders = (*folders, as_folder(worker))
        self.own_installed = set(installed_from_source(folders))
        self.temporary = as_folder(tempfile.gettempdir())
        self.modules: set[str] = set()
        self.reported: set[str] = set()
        self.sought = [(name, list(sys.path)) for name in sys.modules if "." not in name]
        self.opened: set[str] = set()
        self.written: set[str] = set()
        sys.meta_path.insert(0, self)
        sys.addaudithook(self.note_event)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        """Sees each import, even one that fails, and leaves it to the real finders."""
        self.sought.append((name, list(sys.path if path is None else path)))

    def note_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "ctypes.dlopen") and isinstance(arguments[0], (str, bytes, os.PathLike)):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            (self.written if writes else self.opened).add(os.path.abspath(os.fsdecode(arguments[0])))

    def newly_used(self) -> list[str]:
        names = sys.modules.keys() - self.modules
        if not (names or self.sought or self.opened):
            return []
        self.modules |= names
        paths = set(self.users(map(file_of, names)))
        sought, self.sought = self.sought, []
        is_users = {folder: self.is_users_folder(folder) for folder in {f for _, folders in sought for f in folders}}
        for name, folders in sought:
            paths.update(self.places(name, folders, is_users))
        mapped = mapped_files()
        opened, self.opened = self.opened, set()
        paths.update(self.in_project((opened | set(mapped)) - self.written))
        paths -= self.reported
        self.reported |= paths
        return sorted(paths)

    def involved_in(self, error: BaseException) -> list[str]:
        """A module that fails to import is not in `sys.modules`."""
        paths = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        return self.users([*paths, error.filename if isinstance(error, SyntaxError) else None])

    def users(self, paths: Iterable[object]) -> list[str]:
        files = {path for path in paths if isinstance(path, str) and os.path.isfile(path)}
        return sorted(path for path in files if self.is_users(path))

    def is_users(self, path: str) -> bool:
        real = os.path.realpath(path)
        return real in self.own_installed or not os.path.join(real, "").startswith(self.other_folders)

    def is_users_folder(self, entry: object) -> bool:
        # `sys.path` names an archive of the standard library, which seldom exists.
        return isinstance(entry, str) and self.is_users(entry) and (not entry.endswith(".zip") or os.path.exists(entry))

    def places(self, name: str, folders: list[str], is_users: dict[str, bool]) -> Iterator[str]:
        """The paths at which a new file would be imported as `name`, and the archives that were searched."""
        if name in sys.builtin_module_names or not any(is_users[folder] for folder in folders):
            return
        found, stem = file_of(name), name.rpartition(".")[2]
        endings = [".py", os.path.join(os.sep, "__init__.py")]
        if not isinstance(found, str) or self.is_users(found):
            endings += importlib.machinery.EXTENSION_SUFFIXES
        for folder in folders:
            start = os.path.abspath(os.path.join(folder, stem))
            if is_users[folder]:
                yield from [folder] if os.path.isfile(folder) else (start + ending for ending in endings)
            if isinstance(found, str) and found.startswith((start + ".", start + os.sep)):
                return

    def in_project(self, paths: Iterable[str]) -> Iterator[str]:
        """Leaves out what libraries read for themselves: devices, settings and caches."""
        folders = {as_folder(folder) for folder in [".", *filter(self.is_users_folder, sys.path)]} - {as_folder(os.sep)}
        for path in paths:
            real = os.path.realpath(path)
            for folder in folders:
                parts = real[len(folder) :].split(os.sep)
                is_cache = any(part.startswith(".") or part == "__pycache__" for part in parts)
                is_temporary = real.startswith(self.temporary) and self.temporary.startswith(folder)
                if real.startswith(folder) and not (is_cache or is_temporary or os.path.isdir(real)):
                    yield from filter(self.is_users, [path])
