"""A contestant's process, which runs only while it answers (see harness/case.hpp)."""

import json
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Answer:
    replies: list[dict[str, Any]] = field(default_factory=list)
    crash: str = ""  # what ended the process

    @property
    def failure(self) -> str:
        return next((reply["failure"] for reply in self.replies if "failure" in reply), self.crash)


@dataclass
class Process:
    """Starts when it is first asked, and again after a crash or `close`."""

    program: Path
    folder: Path
    environment: Mapping[str, str]
    version: str = ""
    _child: "subprocess.Popen[str] | None" = None

    def ask(self, request: Mapping[str, object]) -> Answer:
        child = self._child = self._child or self._start()
        assert child.stdin and child.stdout
        child.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # it has crashed, as its output will show
            print(*(f"{key}={value}" for key, value in request.items()), file=child.stdin)
        answer = Answer()
        for line in child.stdout:
            if not line.startswith('{"'):
                continue  # libraries print to standard output too
            reply = json.loads(line)
            if "done" in reply:
                child.send_signal(signal.SIGSTOP)  # or its idle threads would spin
                return answer
            if "version" in reply:
                self.version = reply["version"]
            else:
                answer.replies.append(reply)
        answer.crash = f"ended with status {child.wait()}"
        self.close()
        return answer

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(BrokenPipeError), child:
                child.kill()

    def _start(self) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [self.program],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
            # A group with a stopped member is hung up when the shell that started it leaves.
            process_group=0,
        )
