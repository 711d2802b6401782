"""A model's learned state, as tensors and plain data."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from torch import Tensor

from recbole_debias.model.ranker import Choices
from recbole_debias.ranking.curve import Curves
from recbole_debias.ranking.dial import Dial, Setting
from recbole_debias.ranking.final_scores import dial_of

_OTHER = "other/"
_DIAL = "ranking/dial"


@dataclass
class Snapshot:
    """A copy of all that a model has learned: its weights, its choices and its dial."""

    tensors: dict[str, Tensor]
    values: dict[str, Any]

    @classmethod
    def of(cls, model: Any) -> Self:
        """RecBole's "other parameters" may be any object; those that are not kept here are rebuilt from the rows."""
        other = model.other_parameter()
        tensors = {
            **model.state_dict(),
            **{_OTHER + key: value for key, value in other.items() if isinstance(value, Tensor)},
        }
        plain = {key: value for key, value in other.items() if isinstance(value, dict | int | float | None)}
        if dial := dial_of(model):
            tensors[_DIAL] = dial.offsets
            plain[_DIAL] = {"setting": asdict(dial.setting), "curves": model.dial_curves.as_plain()}
        return cls({name: tensor.detach().clone() for name, tensor in tensors.items()}, plain)

    @property
    def choices(self) -> Choices:
        """What validation chose for ranking. A model in RecBole's manner has nothing to choose."""
        return dict(self.values.get("choices", {}))

    @property
    def curves(self) -> Curves | None:
        """What validation showed of the dial, if the model has one."""
        return Curves.from_plain(self.values[_DIAL]["curves"]) if _DIAL in self.values else None

    def put_into(self, model: Any) -> None:
        """Give this state to a model that was built from the same settings and rows."""
        tensors, values = dict(self.tensors), dict(self.values)
        model.dial = model.dial_curves = None
        if stored := values.pop(_DIAL, None):
            model.dial = Dial(Setting(**stored["setting"]), tensors.pop(_DIAL).to(model.device))
            model.dial_curves = self.curves
        model.load_state_dict({name: tensor for name, tensor in tensors.items() if not name.startswith(_OTHER)})
        other = {name.removeprefix(_OTHER): tensor for name, tensor in tensors.items() if name.startswith(_OTHER)}
        model.load_other_parameter(values | {name: tensor.to(model.device) for name, tensor in other.items()})
