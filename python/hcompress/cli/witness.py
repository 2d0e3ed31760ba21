"""A process that does nothing but tell which signals it got."""

import math
import os
import select
import subprocess
import time
from collections.abc import Iterable

# A shell, so that whoever signals by the launcher's name misses it. It answers each line with a 0, and ends with its
# input. `read` also fails when a trap interrupts it.
_SCRIPT = """
for number do trap "echo $number; trapped=1" "$number"; done
while trapped=; do if read -r line; then echo 0; elif [ -z "$trapped" ]; then exit; fi; done
"""
_MOST_SECONDS_TO_ANSWER = 2


class Witness:
    """It stands in this process's group, or else apart in a session of its own. One that has died sees nothing."""

    def __init__(self, numbers: Iterable[int], *, apart: bool) -> None:
        command = ["/bin/sh", "-c", _SCRIPT, "witness", *(str(int(number)) for number in numbers)]
        self._questions_in, self._questions = os.pipe()  # holding both ends, we never write to a broken pipe
        self._reports, reports_out = os.pipe()
        self._process = subprocess.Popen(
            command,
            stdin=self._questions_in,
            stdout=reports_out,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=apart,
        )
        os.close(reports_out)
        self._last_seen: dict[int, float] = {}
        self._unanswered = 0
        self.is_alive = True
        self._catch_up()  # its traps are set once it answers

    def fileno(self) -> int:
        return self._reports

    def listen(self) -> None:
        """Call it when fileno() can be read."""
        lines = os.read(self._reports, 1 << 16)
        self.is_alive = bool(lines)
        for number in map(int, lines.split()):
            self._last_seen[number] = time.monotonic()
            self._unanswered -= number == 0

    def has_seen(self, number: int, *, since: float) -> bool:
        self._catch_up()
        return self._last_seen.get(number, -math.inf) >= since

    def _catch_up(self) -> None:
        """On a busy machine it may not have run since the signal came."""
        if self.is_alive and not self._unanswered:
            os.write(self._questions, b"\n")
            self._unanswered = 1
        waiting = select.poll()
        waiting.register(self, select.POLLIN)
        while self.is_alive and self._unanswered > 0 and waiting.poll(1000 * _MOST_SECONDS_TO_ANSWER):
            self.listen()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for descriptor in (self._questions_in, self._questions, self._reports):
            os.close(descriptor)
