"""Threads, processes, ranks and safe output for the work on files."""
