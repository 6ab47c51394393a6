"""Runs the engine on a spec, and serves as its worker, since the kernel lives in this process."""

from __future__ import annotations

import json
import os
import selectors
import socket
import subprocess
import tempfile
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._errors import Error
from ._patches import Patches
from ._program import program
from ._spec import Spec
from ._watchdog import GRACE_SECONDS, Overdue, Watchdog
from ._worker import loading
from ._worker.arrays import Library
from ._worker.faults import Fault
from ._worker.kernel import Kernel
from ._worker.server import Json, Worker, fault_message, open_library

# The engine reads these, but they are for runs of specs.
NOT_INHERITED = ["BLESS", "CASE", "GOLDEN", "HUGE", "JUNIT", "REPORT", "REQUIRE_GOLDEN", "SHARD", "WORKER"]
SPEC_ADVICE = (
    "That is the spec which the check made. `shapes` says which axes must be equal, `dims` and a smaller example limit "
    "the sizes, and `ranges` the values"
)
# The engine waits this many times as long as the kernel may run, so that the answer says where it was.
PATIENCE = 1.25


@dataclass
class Run:
    backend: str
    seed: int
    depth: str
    case: str | None
    timeout: float


def timed_out(error: BaseException, seconds: float) -> Fault:
    frames = [
        it for it in traceback.extract_tb(error.__traceback__) if not it.filename.startswith(os.path.dirname(__file__))
    ]
    return Fault(
        "timeout",
        f"it did not finish in {seconds:g} s, and was here:\n{''.join(traceback.format_list(frames)).rstrip()}",
    )


class Host:
    """What the connections of one run share."""

    def __init__(self, function: Callable[..., Any], watchdog: Watchdog, patches: Patches) -> None:
        self.function, self.watchdog, self.patches = function, watchdog, patches
        self.library: Library | None = None
        self.current: Connection | None = None
        # Why the kernel cannot be judged here.
        self.obstacle: str | None = None

    def restart_clock(self) -> None:
        self.watchdog.start()
        if self.current:
            self.current.restart_clock()


class Connection(Worker):
    def __init__(self, stream: Any, host: Host) -> None:
        super().__init__(stream, stream)
        self.host = host

    def open_library(self, request: Json) -> Library:
        host = self.host
        host.library = host.library or open_library(
            request["backend"], request["setup"], host.patches, host.restart_clock
        )
        return host.library

    def load(self, source: Json) -> Kernel:
        return Kernel(self.library, loading.fast_math(source, self.library), ["kernel"], [self.host.function])

    def before_launch(self, request: Json) -> None:
        seconds = self.host.watchdog.seconds
        request["launch"]["timeout"] = {"secs": int(seconds), "nanos": int(seconds % 1 * 1e9)}
        self.host.watchdog.start()

    def serve_one(self) -> bool:
        """Returns False once the engine has closed it."""
        if not (line := self.incoming.readline()):
            return False
        ((verb, request),), host = json.loads(line).items(), self.host
        try:
            try:
                host.current = self
                answer, buffers = self.answer(verb, request)
            finally:
                host.watchdog.stop()
        except Overdue as error:
            answer, buffers = fault_message(timed_out(error, host.watchdog.seconds), verb), []
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # noqa: BLE001 - a kernel may raise anything, even SystemExit
            answer, buffers = fault_message(error, verb), []
            if answer["fault"]["kind"] in ("absent", "unsupported"):
                host.obstacle = answer["fault"]["message"]
        self.send(answer, buffers)
        return True


def serve(engine: subprocess.Popen[bytes], listener: socket.socket, host: Host) -> str:
    """Returns what the engine printed."""
    printed = b""
    with selectors.DefaultSelector() as selector, ExitStack() as streams:
        output: Any = engine.stdout
        selector.register(listener, selectors.EVENT_READ)
        selector.register(output, selectors.EVENT_READ)
        while True:
            for key, _ in selector.select():
                if key.fileobj is listener:
                    accepted = streams.enter_context(listener.accept()[0])
                    streams.enter_context(suppress(BrokenPipeError))
                    selector.register(
                        accepted,
                        selectors.EVENT_READ,
                        Connection(streams.enter_context(accepted.makefile("rwb")), host),
                    )
                elif key.fileobj is output:
                    if not (chunk := os.read(key.fd, 1 << 16)):
                        return printed.decode(errors="replace")
                    printed += chunk
                else:
                    with suppress(ConnectionError):
                        if key.data.serve_one():
                            continue
                    selector.unregister(key.fileobj)


def run_engine(title: str, spec: Spec, function: Callable[..., Any], run: Run) -> Json:
    """The engine's report."""
    with Patches() as patches:
        folder = Path(patches.enter_context(tempfile.TemporaryDirectory(prefix="kernspec-")))
        path, report = folder / "specs" / f"{title}.toml", folder / "report.json"
        path.parent.mkdir()
        path.with_name("kernel.py").touch()
        spec.write(path, {"source": "kernel.py"})
        listener = patches.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(folder / "socket"))
        listener.listen()
        flags = {**vars(run), "timeout": PATIENCE * run.timeout + GRACE_SECONDS, "report": report}
        command = [
            program(),
            "test",
            str(path),
            *(f"--{flag}={value}" for flag, value in flags.items() if value is not None),
        ]
        environment = {
            name: value for name, value in os.environ.items() if name.removeprefix("KERNSPEC_") not in NOT_INHERITED
        }
        environment.update(KERNSPEC_CALLER=listener.getsockname(), NO_COLOR="1")
        pipes: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        engine = patches.enter_context(subprocess.Popen(command, env=environment, **pipes))
        patches.callback(engine.kill)
        host = Host(function, patches.enter_context(Watchdog(run.timeout)), patches)
        printed = serve(engine, listener, host)
        if host.obstacle or engine.wait() not in (0, 1):
            raise Error(host.obstacle or f"{printed.replace(f'{path.parent}{os.sep}', '').strip()}\n{SPEC_ADVICE}")
        found: Json = json.loads(report.read_bytes())
        return found
