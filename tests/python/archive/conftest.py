import json
import signal
import sys
import warnings
from types import SimpleNamespace

import pytest

from hcompress import cli


@pytest.fixture
def hc(tmp_path, monkeypatch, capfd):
    """Runs the command in this process and a fresh directory, and checks its status."""
    monkeypatch.chdir(tmp_path)
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)  # other tests leave idle threads
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["hcompress", *map(str, arguments)])
        try:
            actual = cli.main()
        except SystemExit as stop:
            actual = stop.code
        out, err = capfd.readouterr()
        assert actual == status and "Traceback" not in err, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None)

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)
