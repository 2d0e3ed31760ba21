"""Cross-builds for other platforms, and runs the result under emulators: `./run test platforms`.

`-k Windows`, for one, checks a single platform. All that is installed or built stays in build-platforms.
"""

import re
import shutil
import struct
import sys
from collections import Counter

import numpy as np
import pytest
from platform_builds import DEFAULT_CODECS, Aarch64, Native, S390x, WebAssembly, Windows
from platform_chunks import DIGESTS, SAMPLES, chunk_of, payload_of
from platform_datasets import PRIORITIES, arrays, cases, several_slabs, stored_in, values_in, write_unfiltered
from platform_tools import CHECKOUT, WORK, call
from test_decoder import (
    FILTER,
    MISSING_CODEC,
    NATIVE,
    READER,
    DecoderChecks,
    ReaderChecks,
    SecondIdChecks,
    decode,
    digest,
    read_through,
    run_on_records,
    write_chunks,
)

import hcompress

MAIN = """
int main(void) {
  static char chunk[1 << 16], values[1 << 16];
  const size_t chunk_size = fread(chunk, 1, sizeof chunk, fopen("chunk", "rb"));
  size_t size = 0;
  if (hcompress_decoder_size(chunk, chunk_size, &size, NULL) || read_chunk(chunk, chunk_size, values, size)) return 1;
  return fwrite(values, 1, size, fopen("values", "wb")) != size;
}
"""


def differing(found, expected):
    assert found.keys() == expected.keys()
    return [name for name in expected if found[name] != expected[name]]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A folder with the cases unfiltered in in.h5, filtered on x86-64 in out.h5, and read back there in plain.h5."""
    folder = tmp_path_factory.mktemp("reference")
    write_unfiltered(folder / "in.h5", cases())
    NATIVE.run("copy_datasets", "in.h5", "out.h5", hcompress.FILTER_ID, cwd=folder, plugins=[FILTER])
    read_through(NATIVE, folder / "out.h5", FILTER)
    return folder


def written_once(platform, reference, folder):
    """The chunks that `compress_once` makes of the cases in which it considers wavelets."""
    stored, values = stored_in(reference / "out.h5"), values_in(reference / "in.h5")
    names = [
        name
        for name, _, options in cases()
        if "abs_error" in options and (options.get("priority") == "archive" or options.get("transform") == "wavelet")
    ]
    records = []
    for name in names:
        [(_, parameters)], _, _ = stored[name]
        records += [struct.pack(f"<{len(parameters)}I", *parameters), values[name]]
    return dict(zip(names, run_on_records(platform, "compress_once", folder, records), strict=True))


@pytest.fixture(scope="module")
def reference_once(reference):
    return written_once(NATIVE, reference, reference)


def count_of(part, chunks):
    """How many sub-tasks have each "transform" or "codec"."""
    return Counter(subtask[part] for chunk in chunks for subtask in hcompress.describe(chunk)["subtasks"])


def left_to_a_priority(reference):
    return [chunk for name, (_, _, chunk) in stored_in(reference / "out.h5").items() if {*name.split()} & {*PRIORITIES}]


class FreshChunkChecks:
    platform: Native

    def test_what_x86_64_writes_today_decodes_to_the_same_bits(self, reference, tmp_path):
        stored = stored_in(reference / "out.h5")
        results = decode(self.platform, tmp_path, [chunk for _, _, chunk in stored.values()])
        found = {name: data for name, (_, data) in zip(stored, results, strict=True)}
        assert differing(found, values_in(reference / "plain.h5")) == []

    def test_so_does_what_it_writes_once(self, reference_once, tmp_path):
        found, expected = (
            dict(zip(reference_once, decode(platform, tmp_path, reference_once.values()), strict=True))
            for platform in (self.platform, NATIVE)
        )
        assert {status for status, _ in found.values()} == {0}
        assert differing(found, expected) == []


class FilterChecks:
    platform: Native

    def test_the_filter_writes_the_bytes_of_x86_64(self, reference, tmp_path):
        (tmp_path / "in.h5").hardlink_to(reference / "in.h5")
        self.platform.run("copy_datasets", "in.h5", "out.h5", hcompress.FILTER_ID, cwd=tmp_path, plugins=[FILTER])
        assert differing(stored_in(tmp_path / "out.h5"), stored_in(reference / "out.h5")) == []
        values = read_through(self.platform, tmp_path / "out.h5", FILTER)
        assert differing(values, values_in(reference / "plain.h5")) == []

    def test_wavelets_have_the_bytes_of_x86_64(self, reference, reference_once, tmp_path):
        assert differing(written_once(self.platform, reference, tmp_path), reference_once) == []

    def test_a_file_that_is_left_open_is_written_at_exit(self, tmp_path):
        array = several_slabs()
        write_unfiltered(
            tmp_path / "in.h5", [(name, array, {}) for name in ("starts the threads", "waits in the cache")]
        )
        arguments = ["in.h5", "out.h5", hcompress.FILTER_ID, "unclosed"]
        self.platform.run("copy_datasets", *arguments, cwd=tmp_path, plugins=[FILTER])
        first, last = stored_in(tmp_path / "out.h5").values()
        assert first == last
        assert len(last[2]) < array.nbytes

    def test_an_error_arrives_on_the_error_stack(self, tmp_path):
        write_chunks(tmp_path / "damaged.h5", {"x": SAMPLES["lorenzo+ans"][:-4] + bytes(4)})
        with pytest.raises(RuntimeError, match="hcompress: damaged chunk: checksum mismatch"):
            read_through(self.platform, tmp_path / "damaged.h5", FILTER)


def test_x86_64_filters_every_case_and_keeps_the_exact_ones(reference):
    stored, values = stored_in(reference / "out.h5"), values_in(reference / "plain.h5")
    assert {(filters[0][0], mask) for filters, mask, _ in stored.values()} == {(hcompress.FILTER_ID, 0)}
    exact = {
        name: array.tobytes() for name, array, options in cases() if not {"abs_error", "significant_bits"} & {*options}
    }
    assert differing({name: values[name] for name in exact}, exact) == []


def test_the_cases_reach_every_transform(reference, reference_once):
    filtered = [chunk for _, _, chunk in stored_in(reference / "out.h5").values()]
    assert {*count_of("transform", filtered)} == {*hcompress.transforms()} - {"wavelet"}
    chosen = count_of("transform", left_to_a_priority(reference))
    assert min(chosen[transform] for transform in ("context", "fitted", "mixed")) >= 5
    chosen_once = count_of("transform", [chunk for name, chunk in reference_once.items() if "archive" in name])
    assert 5 <= chosen_once["wavelet"] < chosen_once.total()
    assert count_of("transform", reference_once.values())["wavelet"] >= 50


class TestX86(DecoderChecks, FreshChunkChecks):
    platform = NATIVE


def test_on_x86_64_the_manual_builds_a_vendored_decoder(reference, tmp_path):
    home = WORK / "vendored"
    for folder in ("decoder", "codecs", "filter", ".local"):
        shutil.rmtree(home / folder, ignore_errors=True)
    for folder in ("decoder", "codecs", "filter"):
        shutil.copytree(CHECKOUT / folder, home / folder)
    build, example, link = re.findall(r"```\w+\n(.*?)```", (CHECKOUT / "docs/decoder.md").read_text(), re.DOTALL)
    (home / "program.c").write_text(example + MAIN)
    (home / "chunk").write_bytes(SAMPLES["wavelet+ans"])
    environment = NATIVE.environment() | {"HOME": str(home), "CMAKE_PREFIX_PATH": sys.prefix}
    call("bash", "-ec", f"{build}{link}./a.out", cwd=home, env=environment)
    assert digest((home / "values").read_bytes()) == DIGESTS["wavelet+ans"]

    (tmp_path / "out.h5").hardlink_to(reference / "out.h5")
    values = read_through(NATIVE, tmp_path / "out.h5", home / ".local/lib" / READER)
    assert differing(values, values_in(reference / "plain.h5")) == []


class TestAarch64(DecoderChecks, ReaderChecks, FreshChunkChecks, FilterChecks, SecondIdChecks):
    platform = Aarch64()

    def test_the_filter_refuses_to_pin_a_codec_that_is_left_out(self, tmp_path):
        write_unfiltered(tmp_path / "in.h5", [("x", arrays()["text"], {"codec": "brotli"})])
        with self.platform.only_with(DEFAULT_CODECS), pytest.raises(RuntimeError, match="the codec brotli"):
            self.platform.run("copy_datasets", "in.h5", "out.h5", hcompress.FILTER_ID, cwd=tmp_path, plugins=[FILTER])


class TestWindows(DecoderChecks, ReaderChecks, FreshChunkChecks, FilterChecks, SecondIdChecks):
    platform = Windows()


class TestS390x(DecoderChecks, ReaderChecks, FreshChunkChecks):
    platform = S390x()

    def test_the_plugin_names_a_codec_that_is_left_out(self, tmp_path):
        write_chunks(tmp_path / "zstd.h5", {"x": SAMPLES["none+zstd"]})
        with self.platform.only_with(""), pytest.raises(RuntimeError, match="needs the codec zstd"):
            read_through(self.platform, tmp_path / "zstd.h5", READER)


class TestWebAssembly(DecoderChecks, FreshChunkChecks):
    platform = WebAssembly()

    def test_a_sub_task_too_large_for_32_bits_is_refused(self, tmp_path):
        sizes = (16 << 20, (16 << 20) + 1)
        sevens = [chunk_of(size, [0], b"\x05\x00", payload_of(b"", 0, [127, 7])) for size in sizes]
        (_, largest), (_, message) = decode(self.platform, tmp_path, sevens)
        assert digest(largest) == digest(b"\x07" * sizes[0])
        assert b"needs a 64-bit decoder" in message

    def test_the_largest_sub_task_of_wavelets_decodes(self, tmp_path):
        z, y, x = np.indices((64, 256, 256), "f4")
        chunk = hcompress.compress(np.sin(x / 9 + z / 5) * np.cos(y / 7), transform="wavelet", abs_error=0.01)
        assert [subtask["length"] for subtask in hcompress.describe(chunk)["subtasks"]] == [16 << 20]
        [(status, data)] = decode(self.platform, tmp_path, [chunk])
        assert (status, digest(data)) == (0, digest(hcompress.decompress(chunk).tobytes()))

    def test_the_default_build_reads_the_priorities_and_names_what_it_lacks(self, reference, tmp_path):
        with self.platform.only_with(DEFAULT_CODECS):
            results = dict(zip(SAMPLES, decode(self.platform, tmp_path, SAMPLES.values()), strict=True))
            chosen = decode(self.platform, tmp_path, left_to_a_priority(reference))
        assert {data for status, data in chosen if status != 0} == set()
        for codec in ("zlib", "brotli", "snappy", "blosc"):
            status, message = results.pop(f"none+{codec}")
            assert status == MISSING_CODEC
            assert f"needs the codec {codec}," in message.decode()
        assert [name for name, (_, data) in results.items() if digest(data) != DIGESTS[name]] == []

    def test_archive_needs_bzip2(self, reference, tmp_path):
        with self.platform.only_with("lz4;zstd;lzma"):
            results = decode(self.platform, tmp_path, left_to_a_priority(reference))
        assert {b"needs the codec bzip2," in message for status, message in results if status != 0} == {True}
