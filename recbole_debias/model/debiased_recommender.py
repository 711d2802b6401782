"""Recbole-Debias's models, importable from where that plugin has them."""

from recbole_debias.model.methods.cause import CausE
from recbole_debias.model.methods.dice import DICE
from recbole_debias.model.methods.macr import MACR
from recbole_debias.model.methods.mf import MF
from recbole_debias.model.methods.mf_ips import MF_IPS
from recbole_debias.model.methods.pda import PDA
from recbole_debias.model.methods.rel_mf import REL_MF

__all__ = ["DICE", "MACR", "MF", "MF_IPS", "PDA", "REL_MF", "CausE"]
