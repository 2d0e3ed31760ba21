"""Predicts from samples what a repack would gain."""
