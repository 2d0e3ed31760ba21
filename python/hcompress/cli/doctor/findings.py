"""What the doctor reports beside its tables."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    remedy: str | None = None  # a line for the shell, in which capitals stand for the user's own words
    is_problem: bool = True
