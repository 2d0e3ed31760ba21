"""The environment from before `import hcompress` added to it, which is what the user's other programs get."""

import os
import sys

VARIABLES = dict(os.environ)

# HDF5 cannot start with a connector that fails to load, and that is for `hcompress doctor` to report.
_command = sys.orig_argv[-len(sys.argv) :]
if _command[1:2] == ["doctor"] and os.path.basename(_command[0]) in ("hcompress", "hcompress.cli"):
    os.environ.pop("HDF5_VOL_CONNECTOR", None)
