"""Repacks folders: what is in them, what is done already, and the work on each entry."""
