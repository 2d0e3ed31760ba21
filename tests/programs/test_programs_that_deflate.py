"""A program that asks for deflate wants a file that anyone can read, and gets it under `hcompress run` too."""

import pytest
from program_files import contents, datasets_with_our_filter
from program_runner import PLAIN, run_hcompress

WRITERS = {
    "cdo": "cdo -s --no_history -f nc4 -z zip copy {inputs}/early.nc zipped.nc",
    "nco": "ncks -h -4 -L 1 {inputs}/early.nc zipped.nc",
    "nccopy": "nccopy -k nc4 -d 1 {inputs}/early.nc zipped.nc",
}
READERS = (
    "ncdump -v time,lat,lon zipped.nc",
    "nccopy zipped.nc copy.nc",
    "cdo -s infon zipped.nc",
    "cdo -s --no_history cat $INPUTS/late.nc zipped.nc",
)


@pytest.mark.parametrize("writer", WRITERS)
def test_the_file_needs_no_plugin(writer, installation, tmp_path):
    programs = installation("HCOMPRESS_PROGRAMS")
    command = WRITERS[writer].format(inputs=programs.inputs)
    plain, ours = tmp_path / "plain", tmp_path / "ours"
    plain.mkdir()
    ours.mkdir()
    programs.run(command, plain, PLAIN)
    run_hcompress(f"run -- {programs.prefix}/bin/{command}", ours)
    assert datasets_with_our_filter(ours / "zipped.nc") == set()
    for reader in READERS:
        assert programs.run(reader, ours, PLAIN) == programs.run(reader, plain, PLAIN), reader
        assert contents(ours) == contents(plain), reader
