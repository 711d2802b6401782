"""Recbole-Debias's models, importable from where that plugin has them."""

from recbole_debias.model.cause import CausE
from recbole_debias.model.dice import DICE
from recbole_debias.model.macr import MACR
from recbole_debias.model.mf import MF
from recbole_debias.model.mf_ips import MF_IPS
from recbole_debias.model.pda import PDA
from recbole_debias.model.rel_mf import REL_MF

__all__ = ["DICE", "MACR", "MF", "MF_IPS", "PDA", "REL_MF", "CausE"]
