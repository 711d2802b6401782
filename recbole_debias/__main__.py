"""`python -m recbole_debias`."""

import sys

from recbole_debias.cli import main

sys.exit(main())
