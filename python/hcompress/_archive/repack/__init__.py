"""Plans a new file, writes it, and compares it with its source."""
