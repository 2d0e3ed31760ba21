"""The options that say how to store datasets, which `repack` and `advise` share."""

import argparse
import ctypes
import shlex
from collections.abc import Callable
from typing import Any, TypeVar

import hcompress
from hcompress._archive.repack.settings import Settings
from hcompress._library import call_for, thread_count

Value = TypeVar("Value")

_LEAST_CHUNK_SIZE, _MOST_CHUNK_SIZE = 4 << 10, 512 << 20


def parse_size(text: str) -> int:
    return int(call_for(ctypes.c_uint64, "hcompress_parse_size", text))


def parse_bandwidth(text: str) -> float:
    return float(call_for(ctypes.c_double, "hcompress_parse_bandwidth", text))


def option_type(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """So that argparse shows the parser's own message."""

    def convert(text: str) -> Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def _rule(option: str, number: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    def parse(text: str) -> tuple[str, Any]:
        pattern, _, value = text.rpartition("=")
        if option != "rel_error":
            options: dict[str, Any] = {option: value}
            hcompress.Filter(**options)  # which checks it
        elif not 0 < float(value) < 1:
            raise ValueError("rel_error must be between 0 and 1")
        return pattern or "*", number(value)

    return option_type(parse)


def _chunk_size(text: str) -> int:
    size = parse_size(text)
    if not _LEAST_CHUNK_SIZE <= size <= _MOST_CHUNK_SIZE:
        raise ValueError(f"'{text}' is not between 4KiB and 512MiB")
    return size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("datasets").add_argument
    add("--exclude", action="append", default=[], metavar="PATTERN", help="leave these datasets or groups as they are")
    add("--min-size", type=option_type(parse_size), metavar="SIZE", help="and smaller ones too (default: 8KiB)")
    add("--chunk-size", type=option_type(_chunk_size), metavar="SIZE", help="also reshape chunks that are far from it")
    add("--keep-chunks", action="store_true", help="keep every chunk shape that exists")
    add = parser.add_argument_group(
        "lossy compression",
        "Of floats, never of coordinates. Repeat an option for each pattern; the last match counts.",
    ).add_argument
    for option, number, value, meaning in (
        ("abs_error", float, "E", "let each value be off by E"),
        ("rel_error", float, "E", "or by E times the range of the variable's valid values in that file"),
        ("significant_bits", int, "N", "keep N bits after the leading one"),
    ):
        flag = "--" + option.replace("_", "-")
        add(flag, type=_rule(option, number), action="append", default=[], metavar=f"[PATTERN=]{value}", help=meaning)


def settings_from(arguments: argparse.Namespace, **more: Any) -> Settings:
    thread_count()  # a bad HCOMPRESS_THREADS is refused once, not for each file
    sizes = {name: size for name in ("min_size", "chunk_size") if (size := getattr(arguments, name)) is not None}
    return Settings(
        keep_chunks=arguments.keep_chunks,
        exclude=arguments.exclude,
        abs_errors=arguments.abs_error,
        rel_errors=arguments.rel_error,
        significant_bits=arguments.significant_bits,
        **sizes,
        **more,
    )


def as_arguments(settings: Settings) -> list[str]:
    """The options above that give these settings, quoted for a shell."""
    words = [f"--exclude={pattern}" for pattern in settings.exclude] + ["--keep-chunks"] * settings.keep_chunks
    words += [f"--min-size={settings.min_size}"] * (settings.min_size != Settings.min_size)
    words += [f"--chunk-size={settings.chunk_size}"] * (settings.chunk_size != Settings.chunk_size)
    for flag, rules in (
        ("--abs-error", settings.abs_errors),
        ("--rel-error", settings.rel_errors),
        ("--significant-bits", settings.significant_bits),
    ):
        words += [f"{flag}={value}" if pattern == "*" else f"{flag}={pattern}={value}" for pattern, value in rules]
    return list(map(shlex.quote, words))
