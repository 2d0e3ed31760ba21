import sys

from hcompress.cli import main

sys.exit(main())
