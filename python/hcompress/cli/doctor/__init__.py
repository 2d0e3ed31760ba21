"""The checks of `hcompress doctor`. Each runs in a child process, which may crash or hang."""
