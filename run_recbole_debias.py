"""The same as ``recbole-debias run``."""

import sys

from recbole_debias.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
