"""Split rows as a RecBole `Dataset`."""

from collections import Counter

import numpy as np
import torch
from recbole.data.dataset import Dataset as RecBoleDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_debias.adapter.debias_dataset import DebiasDataset
from recbole_debias.config import Config
from recbole_debias.config.late_changes import BuiltWith
from recbole_debias.data.fields import ITEM_LIST_LENGTH_FIELD, LIST_SUFFIX
from recbole_debias.data.prepare import log_split, prepare_rows
from recbole_debias.data.rows import PARTS, Part, Rows
from recbole_debias.data.sequences import timelines, windows
from recbole_debias.errors import require_memory

# A history holds no event of a later part, whatever the times say.
_PARTS_IN_A_HISTORY: dict[Part | None, list[Part]] = {
    Part.TRAIN: [Part.TRAIN],
    Part.VALID: [Part.TRAIN, Part.VALID, Part.EXCLUDED],
}


class Dataset(DebiasDataset, RecBoleDataset):
    """All likes, or after `build` those of one part. For a sequential model, each comes with its history."""

    config: Config

    def __init__(self, config: Config, rows: Rows | None = None) -> None:
        if rows is None:
            rows = prepare_rows(config)
            log_split(rows)
        self.rows = rows
        self.part: Part | None = None
        self.built_with = BuiltWith(config, "data set")
        RecBoleDataset.__init__(self, config)

    def _from_scratch(self) -> None:
        self._get_preset()
        self._get_field_from_config()
        self.user_feat = self.item_feat = None
        self.feat_name_list = ["inter_feat"]
        for field, source, ids in (
            (self.uid_field, FeatureSource.USER_ID, self.rows.user_ids),
            (self.iid_field, FeatureSource.ITEM_ID, self.rows.item_ids),
        ):
            self.set_field_property(field, FeatureType.TOKEN, source, 1)
            self.field2id_token[field] = np.array(ids, object)
            self.field2token_id[field] = {token: number for number, token in enumerate(ids)}
        if self.config.is_sequential:
            self.item_id_list_field = self.iid_field + LIST_SUFFIX
            self.item_list_length_field = ITEM_LIST_LENGTH_FIELD
            self.max_item_list_len = width = self.config.typed.MAX_ITEM_LIST_LENGTH
            setattr(self, f"{self.iid_field}_list_field", self.item_id_list_field)
            self.set_field_property(self.item_id_list_field, FeatureType.TOKEN_SEQ, FeatureSource.INTERACTION, width)
            self.set_field_property(self.item_list_length_field, FeatureType.TOKEN, FeatureSource.INTERACTION, 1)
        else:
            for field in self._values():
                self.set_field_property(field, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)
        self._inter_feat: Interaction | None = None

    @property
    def inter_feat(self) -> Interaction:
        """Built on first use: our own models read `rows` and never need it."""
        if self._inter_feat is None:
            self._inter_feat = self._with_histories() if self.config.is_sequential else self._with_values()
        return self._inter_feat

    @inter_feat.setter
    def inter_feat(self, interactions: Interaction | None) -> None:
        self._inter_feat = interactions

    def _chosen(self) -> np.ndarray:
        return self.rows.liked if self.part is None else self.rows.likes(self.part)

    def _pairs(self, chosen: np.ndarray) -> Interaction:
        columns = {self.uid_field: self.rows.user, self.iid_field: self.rows.item}
        return Interaction({field: torch.from_numpy(ids[chosen]).long() for field, ids in columns.items()})

    def _values(self) -> dict[str, np.ndarray]:
        """The other columns that the data has, under the names that the settings give them."""
        settings, rows = self.config.typed, self.rows
        columns = [
            (settings.RATING_FIELD, rows.rating),
            (settings.TIME_FIELD, rows.file_time),
            (settings.INTERVENE_MASK, rows.intervened),
        ]
        return {field: values for field, values in columns if field and values is not None}

    def _with_values(self) -> Interaction:
        chosen = self._chosen()
        interactions = self._pairs(chosen)
        for field, values in self._values().items():
            interactions[field] = torch.from_numpy(values[chosen])
        return interactions

    def _with_histories(self) -> Interaction:
        rows = self.rows
        order, earlier = timelines(rows, rows.likes(*_PARTS_IN_A_HISTORY.get(self.part, list(Part))))
        ends = np.flatnonzero(self._chosen()[order] & (earlier > 0))
        width = self.max_item_list_len
        require_memory(len(ends) * width * 13, "The table of histories", "Lower MAX_ITEM_LIST_LENGTH.")
        histories, lengths = windows(rows.item[order], ends, earlier[ends], width)
        interactions = self._pairs(order[ends])
        interactions[self.item_id_list_field] = torch.from_numpy(histories).long()
        interactions[self.item_list_length_field] = torch.from_numpy(lengths)
        return interactions

    @property
    def item_counter(self) -> Counter[int]:
        counts = np.bincount(self.rows.item[self._chosen()])
        return Counter({item: int(counts[item]) for item in np.flatnonzero(counts).tolist()})

    def only(self, part: Part) -> Dataset:
        """The likes of one part, with the same ids."""
        dataset = self.copy(None)
        dataset.part = part
        return dataset

    def build(self) -> list[Dataset]:
        """The training, validation and test parts."""
        return [self.only(part) for part in PARTS.values()]


def create_dataset(config: Config) -> Dataset:
    """Read, filter and split the data that `config` names. `data_preparation` makes loaders from the result."""
    return Dataset(config)
