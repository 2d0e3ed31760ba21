"""Compares two files by their values, whatever their formats, chunks and filters."""
