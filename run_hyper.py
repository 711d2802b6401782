"""The same as ``recbole-debias hyper``: Recbole-Debias's grid search, on RecBole's `HyperTuning`."""

import sys

from recbole_debias.cli import main
from recbole_debias.process import claim_process

if __name__ == "__main__":
    claim_process()
    sys.exit(main(["hyper", *sys.argv[1:]]))
