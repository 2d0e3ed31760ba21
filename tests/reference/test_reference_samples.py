"""The decoder that was written from docs/format.md reads the frozen chunks. This needs no build of hcompress."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
import reference_decoder

FROZEN = Path(__file__).resolve().parents[1] / "frozen"
EXPECTED = json.loads((FROZEN / "expected.json").read_text())


def digest(data):
    return hashlib.sha256(data).hexdigest()[:32]


def run_decoder(*arguments):
    return subprocess.run([sys.executable, reference_decoder.__file__, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("chunk-")])
def test_the_reference_decoder_reads_a_frozen_chunk(name):
    assert digest(reference_decoder.decode((FROZEN / name).read_bytes())) == EXPECTED[name]


def test_the_command_writes_the_raw_bytes(tmp_path):
    name = "chunk-v1/lorenzo+zstd.bin"
    assert run_decoder(FROZEN / name, tmp_path / "out").returncode == 0
    assert digest((tmp_path / "out").read_bytes()) == EXPECTED[name]


def test_the_command_writes_nothing_for_a_refused_chunk(tmp_path):
    result = run_decoder(FROZEN / "file-v0/bounded.h5", tmp_path / "out")
    assert result.returncode == 1
    assert "not an hcompress chunk" in result.stderr
    assert not (tmp_path / "out").exists()
