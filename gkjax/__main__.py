"""`python -m gkjax`."""

import sys

from gkjax.cli.main import main

sys.exit(main())
