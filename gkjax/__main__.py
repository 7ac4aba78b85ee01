"""`python -m gkjax`."""

import sys

from gkjax.cli.main import program

sys.exit(program())
