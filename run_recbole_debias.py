"""The same as ``recbole-debias run``."""

import sys

from recbole_debias.cli import main
from recbole_debias.process import claim_process

if __name__ == "__main__":
    claim_process()
    sys.exit(main(["run", *sys.argv[1:]]))
