"""Working out a model's dial from its curve."""

from helpers import rows_of

from recbole_debias.calibration.stage import dial_for
from recbole_debias.config import Config
from recbole_debias.ranking.curve import Curve, Point
from recbole_debias.ranking.dial import Setting


def test_a_setting_with_no_price_asks_nothing_of_the_model_or_its_users(clicks, monkeypatch):
    monkeypatch.delattr("recbole_debias.calibration.stage.everyone")
    rows, setting = rows_of(clicks), Setting(discount=1)
    curve = Curve(20, [Point(setting, score=0.1, cost=0, gini=0.5, top_share=0.1)])
    dial = dial_for(None, Config("PopEASE", clicks), rows, curve)
    assert dial.offsets.tolist() == setting.offsets(rows).tolist()
