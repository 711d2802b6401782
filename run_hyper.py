"""The same as ``recbole-debias hyper``: Recbole-Debias's grid search, on RecBole's `HyperTuning`."""

import sys

from recbole_debias.cli import main

if __name__ == "__main__":
    sys.exit(main(["hyper", *sys.argv[1:]]))
