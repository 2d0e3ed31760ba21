"""One entry of a listing, from its source to its published output."""

import contextlib
import hashlib
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from hcompress._archive.file import netcdf
from hcompress._archive.file.opening import is_data, open_file, require_hdf5
from hcompress._archive.repack.classic import converted_beside, repack_classic
from hcompress._archive.repack.repack import DatasetResult, Outcome, copy_bytes, repack
from hcompress._archive.repack.settings import Settings
from hcompress._archive.runtime.atomic_write import (
    copy_status,
    publish,
    require_no_writer,
    shared_lock,
    temporary_beside,
)
from hcompress._archive.runtime.isolation import isolated
from hcompress._archive.runtime.thread_pool import Show
from hcompress._archive.tree.listing import Entry, Kind
from hcompress._archive.tree.stamp import Stamp, described, identity_of, version_of

_PIECE_BYTES = 1 << 20
_IS_NEWER = "is newer than its source, and repack has not made it so: use --force"


@dataclass(frozen=True)
class Policy:
    replaces: bool = False
    resumes: bool = False
    converts_in_place: bool = False
    sums: bool = False


@dataclass(slots=True)
class FileReport:
    input: str
    output: str
    status: str = "failed"  # or repacked, copied, linked, unchanged, skipped or waiting
    kind: str = "other"  # or HDF5, NetCDF-3, symbolic link or hard link
    input_bytes: int = 0
    output_bytes: int = 0
    input_sha256: str | None = None
    output_sha256: str | None = None
    seconds: float = 0
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    datasets: list[DatasetResult] = field(default_factory=list)

    @property
    def holds_data(self) -> bool:
        return self.kind in ("HDF5", "NetCDF-3")


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            digest.update(piece)
    return digest.hexdigest()


def _require_free(output: Path, may_replace: bool) -> None:
    is_replaceable = output.is_file() or output.is_symlink()
    if os.path.lexists(output) and not (may_replace and is_replaceable):
        remedy = "choose another name, or use --force or --skip-existing" if is_replaceable else "it is not a file"
        raise FileExistsError(f"{output} exists: {remedy}")


class _File:
    def __init__(self, entry: Entry, settings: Settings, policy: Policy, report: FileReport) -> None:
        self._source, self._output = Path(entry.source), Path(entry.place_of(entry.output))
        self._is_in_place = entry.is_in_place
        self._settings, self._policy, self._report = settings, policy, report
        self._wanted = described(settings) if report.holds_data else None

    def transfer(self, show: Show) -> None:
        report, policy = self._report, self._policy
        if self._is_in_place and not policy.replaces:
            raise FileExistsError(f"{report.output} is both the input and the output: to replace it, use --in-place")
        if self._is_in_place and report.kind == "NetCDF-3" and not policy.converts_in_place:
            report.status = "waiting"
        elif (policy.resumes or self._is_in_place) and self._is_done():
            report.status = "skipped"
        else:
            _require_free(self._output, policy.replaces or policy.resumes)
            if not policy.replaces:
                self._require_outdated()
            self._make(show)
        report.output_bytes = self._output.stat().st_size
        if policy.sums and not report.output_sha256:
            report.output_sha256 = _sha256(self._output)
            report.input_sha256 = None if self._is_in_place and report.status == "skipped" else _sha256(self._source)

    def _is_done(self) -> bool:
        if self._output.is_symlink() or not self._output.is_file():
            return False
        source, stamp = version_of(self._source), Stamp.on(self._output)
        if stamp is None:
            size, changed, _ = version_of(self._output)
            if self._is_in_place or changed != source[1]:
                return False
            return self._opens() if self._report.holds_data else size == source[0]
        if not (
            stamp.fits(self._output)
            and stamp.settings == self._wanted
            and (self._is_in_place or stamp.source == source)
        ):
            return False
        self._report.input_bytes = stamp.source[0]
        if stamp.checksums:
            self._report.input_sha256, self._report.output_sha256 = stamp.checksums
        return True

    def _opens(self) -> bool:
        def attempt(_: Show) -> None:
            with netcdf.opened_classic(self._output) if netcdf.is_classic(self._output) else open_file(self._output):
                pass

        try:
            isolated(attempt, lambda _: None)
        except OSError:
            return False
        return True

    def _require_outdated(self) -> None:
        """To resume is no leave to replace somebody's later work."""
        if self._output.is_symlink() or not self._output.exists():
            return
        size, changed, _ = version_of(self._output)
        stamp = Stamp.on(self._output)
        if changed <= version_of(self._source)[1] or (stamp and stamp.fits(self._output)):
            return
        with self._output.open("rb") as output, self._source.open("rb") as source:
            head = output.read(_PIECE_BYTES)
            if self._report.holds_data:
                is_cut_short = head[:3] in (b"", b"\x89HD", b"CDF") and not self._opens()
            else:
                is_cut_short = size < self._report.input_bytes and source.read(len(head)) == head
        if not is_cut_short:
            raise FileExistsError(f"{self._report.output} {_IS_NEWER}")

    def _fill(self, temporary: Path, show: Show) -> Outcome:
        source, output, settings = self._source, self._output, self._settings

        def work(show: Show) -> Outcome:
            if self._report.kind == "NetCDF-3":
                return repack_classic(source, temporary, output, settings, show)
            return repack(open_file(source), temporary, output, settings, show)

        if self._report.kind == "NetCDF-3":
            netcdf.library()  # here, so that it is loaded once for all files
        if self._report.holds_data:
            try:
                outcome = isolated(work, show, temporary.unlink)
            finally:
                converted_beside(temporary).unlink(missing_ok=True)
            require_no_writer(source)
            return outcome
        copy_bytes(source, temporary)
        return Outcome([], copied=True)

    def _make(self, show: Show) -> None:
        source, report = self._source, self._report
        if report.kind == "HDF5":
            require_hdf5(source)
        identity, version = identity_of(source), version_of(source)
        lock = shared_lock(source) if report.holds_data else contextlib.nullcontext()
        with lock, temporary_beside(self._output, 0o600) as temporary:
            outcome = self._fill(temporary, show)
            stays = self._is_in_place and outcome.copied
            checksums = None
            if self._policy.sums:
                checksums = [_sha256(source)]
                checksums.append(checksums[0] if outcome.copied else _sha256(temporary))
                report.input_sha256, report.output_sha256 = checksums
            if identity_of(source) != identity:
                raise OSError("it changed while it was being repacked")
            result = self._output if stays else temporary
            if not stays:
                copy_status(source.resolve(), temporary)
            Stamp(self._wanted, version, identity_of(result), checksums).put_on(self._output)
            if not stays:
                is_outdated = self._policy.resumes and os.path.lexists(self._output)
                publish(temporary, self._output, self._policy.replaces or is_outdated)
        report.status = "unchanged" if stays else "copied" if outcome.copied else "repacked"
        report.notes, report.datasets = outcome.notes, outcome.datasets


def _link(source: Path, output: Path, first: Path | None, policy: Policy) -> str:
    """As the symbolic link that the source is, or as another name of `first`. Gives the status."""
    if os.path.lexists(output):
        if first:
            is_alike = os.path.samestat(output.lstat(), first.stat())
        else:
            is_alike = output.is_symlink() and os.readlink(output) == os.readlink(source)
        if is_alike:
            return "skipped"
    _require_free(output, policy.replaces or policy.resumes)
    if (
        not (policy.replaces or output.is_symlink())
        and output.exists()
        and version_of(output)[1] > source.lstat().st_mtime_ns
    ):
        raise FileExistsError(f"{output} {_IS_NEWER}")
    with temporary_beside(output) as temporary:
        temporary.unlink()
        if first:
            os.link(first, temporary)
        else:
            temporary.symlink_to(os.readlink(source))
            copy_status(source, temporary)
        publish(temporary, output, policy.replaces or policy.resumes)
    return "linked"


def _transfer(entry: Entry, settings: Settings, policy: Policy, show: Show, report: FileReport) -> None:
    source = Path(entry.source)
    if entry.kind is Kind.LEFT_OUT:
        raise OSError(f"left out: {entry.cause}")
    if entry.kind is Kind.LINK:
        report.kind = "symbolic link"
        report.status = _link(source, Path(entry.output), None, policy)
        return
    if entry.kind is Kind.NAMED or is_data(source):
        report.kind = "NetCDF-3" if source.is_file() and netcdf.is_classic(source) else "HDF5"
    if report.holds_data or not entry.is_in_place:
        _File(entry, settings, policy, report).transfer(show)
    else:
        report.status, report.output_bytes = "unchanged", entry.size


def _is_same_file(one: str, other: str) -> bool:
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)


def transfer(entry: Entry, settings: Settings, policy: Policy, show: Show = lambda _: None) -> list[FileReport]:
    """A report for each of its names. It raises nothing for a bad file."""
    report = FileReport(entry.source, entry.output, input_bytes=entry.size)
    start = time.monotonic()
    # The listing may be hours old.
    unlinked = {name for name, _ in entry.other_names if not _is_same_file(name, entry.source)}
    try:
        _transfer(entry, settings, policy, show, report)
    except (OSError, ValueError) as error:
        report.status, report.error = "failed", str(error)
    report.seconds = time.monotonic() - start
    reports = [report]
    for source, output in entry.other_names:
        reports.append(other := FileReport(source, output, kind="hard link"))
        try:
            if source in unlinked:
                raise OSError(f"left out: it is no longer another name of {entry.source}")
            if report.error:
                raise OSError(f"left out: it is another name of {entry.source}")
            other.status = _link(Path(source), Path(output), Path(entry.place_of(entry.output)), policy)
            other.input_sha256, other.output_sha256 = report.input_sha256, report.output_sha256
        except OSError as error:
            other.error = str(error)
    return reports
