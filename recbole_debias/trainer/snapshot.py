"""A model's learned state, as tensors and plain data."""

from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor

_OTHER = "other/"


@dataclass
class Snapshot:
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
        return cls({name: tensor.detach().clone() for name, tensor in tensors.items()}, plain)

    def put_into(self, model: Any) -> None:
        model.load_state_dict({name: tensor for name, tensor in self.tensors.items() if not name.startswith(_OTHER)})
        other = {name[len(_OTHER) :]: tensor for name, tensor in self.tensors.items() if name.startswith(_OTHER)}
        model.load_other_parameter(self.values | {name: tensor.to(model.device) for name, tensor in other.items()})
