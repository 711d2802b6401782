"""The type and meaning of every shared setting. Their defaults are in `properties`; a model adds its own keys."""

import datetime
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from recbole_debias.errors import nearest


class Group(BaseModel):
    """Settings that refuse an unknown key."""

    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if isinstance(value, list | tuple | None) else [value]


def parse_intervals(text: str) -> list[tuple[str, float, float, str]]:
    """RecBole's notation, such as `[1,3);(4,inf)`."""
    matches = [re.fullmatch(r"\s*([\[(])([^,]+),([^,]+)([\])])\s*", part) for part in text.split(";")]
    try:
        return [(match[1], float(match[2]), float(match[3]), match[4]) for match in matches]  # type: ignore[index]
    except TypeError, ValueError:
        raise ValueError("write an interval in quotes, such as '[10,inf)'") from None


def _check_intervals(text: str) -> str:
    if any(low > high for _, low, high, _ in parse_intervals(text)):
        raise ValueError("the interval ends before it starts")
    return text


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it needs a number")
    return value


Number = Annotated[float, BeforeValidator(_refuse_boolean)]
Weight = Annotated[Number, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Fraction = Annotated[Number, Field(ge=0, lt=1)]
Whole = Annotated[int, BeforeValidator(_refuse_boolean), Field(ge=0)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(lt=2**32)]
Intervals = Annotated[str, AfterValidator(_check_intervals)]
Listed = BeforeValidator(_as_list)
Text = Annotated[str, BeforeValidator(lambda text: "" if text is None else text)]  # Empty text is parsed as `~`.
Word = Annotated[str, BeforeValidator(str)]  # A name that YAML may have read as a number.
Names = Annotated[list[str], Listed]
Candidates = Annotated[list[Weight], Listed, Field(min_length=1)]
ItemList = str | list[Word] | None  # A file, or the ids themselves.
LIMITS = ("candidates", "blocked")  # The settings of that type.
Bfloat16 = Annotated[bool, Field(description="Train with bfloat16 matrix products, on a CPU that has them.")]


def _as_plain(value: Any) -> Any:
    """Arguments as a run stores them: lists for tuples, and text for the dates that YAML has read."""
    if isinstance(value, list | tuple):
        return [_as_plain(one) for one in value]
    if isinstance(value, dict):
        return {str(key): _as_plain(one) for key, one in value.items()}
    if isinstance(value, datetime.date):
        return str(value)
    if not isinstance(value, str | int | float | None):
        raise ValueError(f"a split takes numbers, text, dates and lists of them, not {type(value).__name__}")
    return value


class NegativeSampling(Group):
    """The keys of `train_neg_sample_args`."""

    distribution: str = Field(
        description="The sampler: `uniform`, `popularity`, `margin`, `pnsm` or [your own](extending-parts.md)."
    )
    sample_num: Annotated[Count, Field(le=1024)] = Field(description="Negatives for each positive.")
    alpha: Annotated[Weight, Field(le=2)] = Field(description="Weights are training counts to this power.")
    margin: Weight = Field(description="Least difference in training count between a positive and its negatives.")
    margin_share: Weight = Field(
        description="`margin` sampling: the margin is at most this share of the positive's count."
    )
    pool: Count = Field(description="Fewest candidates that a margin may leave.")
    dynamic: bool = Field(description="Keep the highest scored of `candidate_num` draws for each negative.")
    candidate_num: Annotated[Whole, Field(le=1024)] = Field(description="Draws for each negative, when `dynamic`.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_old_form(cls, value: Any) -> Any:
        for name in ("uniform", "popularity"):
            if isinstance(value, dict) and name in value:
                raise ValueError(f"write {{distribution: {name}, sample_num: {value[name]}}}")
        return value

    @model_validator(mode="after")
    def _needs_candidates(self) -> NegativeSampling:
        if self.dynamic and not self.candidate_num:
            raise ValueError("dynamic sampling needs a candidate_num of 1 or more")
        return self


class EvalArgs(Group):
    """The keys of `eval_args`. Each split checks its own arguments."""

    split: dict[str, Any] | str = Field(
        description="`IS`, `DICE`, `MACR`, `RS` or `TS` with its shares, `TS` with two dates, `LS: valid_and_test`, "
        "`auto`, which is the default for your own file, or [a split of your own](extending-parts.md)."
    )
    cap: Annotated[Share, Field(gt=0)] = Field(description="How hard an intervened split may draw on a rare item.")
    quota: Count | None = Field(description="`MACR` split: held-out rows for each item, in place of the shares.")
    valid_share: Annotated[Fraction, Field(gt=0)] = Field(description="Share of training cut as a missing validation.")
    valid_quota: Count | None = Field(description="Most rows of one item in that cut; empty: as few as give 2,000.")
    whole_training_file: bool = Field(description="After such a cut, train again on the whole file before the test.")
    group_by: Literal["user", "none"] | None = Field(description="`RS` split: split each user's rows, or all at once.")
    order: Literal["RO", "TO"] = Field(description="`RS` and `LS` splits: random order, or by time.")
    mode: dict[Literal["valid", "test"], str] = Field(
        description="Candidates: `full`, `shown`, `uniN`, `popN` or `lastN`."
    )
    protocol: Literal["recbole", "dice"] = Field(description="`dice` hides only training items and counts all users.")
    new_users: Literal["apart", "included"] = Field(
        description="Are users with no history reported apart, or scored with the others, on what is popular now."
    )

    @property
    def split_name(self) -> str:
        """`IS` of `{IS: [0.6, 0.1, 0.3]}`."""
        return self.split if isinstance(self.split, str) else next(iter(self.split))

    @property
    def split_arguments(self) -> Any:
        """What follows the split's name; `None` if the name stands alone."""
        return None if isinstance(self.split, str) else self.split[self.split_name]

    @field_validator("split", mode="before")
    @classmethod
    def _check_split(cls, split: Any) -> Any:
        if not (isinstance(split, str) or (isinstance(split, dict) and len(split) == 1)):
            raise ValueError("name one split, such as {IS: [0.6, 0.1, 0.3]}, or write auto")
        return _as_plain(split)

    @field_validator("mode", mode="before")
    @classmethod
    def _check_mode(cls, mode: Any) -> Any:
        modes = {"valid": mode, "test": mode}
        if isinstance(mode, dict):
            other = mode.get("valid", mode.get("test", "full"))  # As in RecBole, one part's mode stands for both.
            modes = {"valid": other, "test": other, **mode}
        for name in modes.values():
            if not re.fullmatch(r"full|shown|(uni|pop|last)[1-9]\d{0,3}", str(name)):
                raise ValueError(nearest(name, ["full", "shown", "uni100", "pop100", "last100"]))
        return modes


class RunSettings(Group):
    """Where and how a run is computed."""

    seed: Seed = Field(description="Seeds the weights, the sampling and, unless `split_seed` is set, the split.")
    threads: Count | None = Field(description="CPU threads; empty means one a core.")
    use_gpu: bool = Field(description="Use CUDA where there is one.")
    gpu_id: str = Field(description="Number of the GPU among those visible; empty means the CPU.")
    output: str | None = Field(description="The run folder; empty means a new one under `checkpoint_dir`.")
    checkpoint_dir: str = Field(description="Where new run folders go.")
    resume: bool = Field(description="Continue the unfinished run in `output`.")
    refit: bool | None = Field(description="Retrain on all rows for serving; empty means only for your own file.")
    show_progress: bool = Field(description="Show progress bars on a terminal.")
    state: Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"] = Field(description="Least level that is logged.")
    reproducibility: bool = Field(description="Ask cuDNN for its deterministic algorithms.")
    tensorboard: bool = Field(description="Write TensorBoard logs into the run folder.")
    log_wandb: bool = Field(description="Log to Weights & Biases, as RecBole does.")
    wandb_project: str = Field(description="The project to log to.")

    @field_validator("state", mode="before")
    @classmethod
    def _any_case(cls, state: Any) -> str:
        return str(state).upper()

    @field_validator("gpu_id", mode="before")
    @classmethod
    def _one_gpu(cls, gpu_id: Any) -> str:
        if not re.fullmatch(r"\d*", text := "" if gpu_id is None else str(gpu_id)):
            raise ValueError("give the number of one GPU")
        return text


class DataSettings(Group):
    """How the data is found, read and filtered."""

    data_path: str = Field(description="The folder that holds named data sets.")
    download_url: str | None = Field(description="Address of a missing data set's zip; empty means RecBole's list.")
    benchmark_filename: Annotated[Names, Field(min_length=2, max_length=3)] | None = Field(
        description="Names of the parts of already split files, if not `train`, `valid` and `test`."
    )
    item_file: str | None = Field(description="A table of item ids with titles, categories or the like.")
    columns: Names | None = Field(description="Column names, in order, for a file with no header.")
    USER_ID_FIELD: str = Field(description="The user column. At its default, the usual names are tried too.")
    ITEM_ID_FIELD: str = Field(description="The item column, likewise.")
    RATING_FIELD: str | None = Field(description="The rating column, likewise; empty means that ratings are not read.")
    TIME_FIELD: str | None = Field(description="The time column, likewise; empty means that time is not read.")
    LABEL_FIELD: str = Field(description="A column of 1/0, true/false or yes/no that alone says what is a like.")
    EVENT_FIELD: str = Field(description="A column of kinds of event, where it is not found by itself.")
    INTERVENE_MASK: str = Field(description="The column that marks intervened rows of already split files.")
    infer_columns: bool = Field(description="Look for [feedback, dates and titles](input.md) in the other columns.")
    ignore_columns: Annotated[list[Word], Listed] | None = Field(description="Columns to leave unread.")
    event_kinds: dict[Word, Literal["ignore", "shown", "view", "like", "purchase", "dislike", "return"]] | None = Field(
        description="What kinds of event mean, as `{wishlist: like, search: ignore}`."
    )
    unrated_values: Annotated[list[Number], Listed] | None = Field(
        description="Ratings that stand for none, such as `99`; `[]` says that there are no such values."
    )
    anonymous_users: Literal["ask", "drop", "keep"] = Field(
        description="For user ids such as `NA` or `guest`. `ask` stops if one has more rows than any real user."
    )
    adjacency: bool | None = Field(
        description="Each line holds a user and then their items; empty means only in `train.txt` and its fellows."
    )
    quoted: bool = Field(description="Cells may be in quotes. If false, a quote mark is ordinary text.")
    time_format: str | None = Field(description="How dates are written, such as `%d/%m/%Y`, where that is ambiguous.")
    encoding: str = Field(description="Text encoding of the files.")
    field_separator: str | None = Field(description="Column separator; empty means the one that the header uses.")
    seq_separator: Annotated[str, Field(min_length=1)] = Field(description="Separator within a history column.")
    threshold: Literal["auto"] | Annotated[dict[str, Number], Field(min_length=1, max_length=1)] | None = Field(
        description="Least value of a like, as `{rating: 4}`. `auto` reads the feedback columns; empty keeps all."
    )
    use_dislikes: bool = Field(description="Let [the dial](dial.md) learn from ratings and dislikes what is good.")
    val_interval: dict[str, Intervals | list[str | int]] | None = Field(
        description="Keep rows by column, as `{rating: '[3,inf)'}` or `{event: [buy]}`."
    )
    rm_dup_inter: Literal["first", "last"] | None = Field(
        description="Which row of a repeated pair stays; empty settles its rows by their meaning."
    )
    user_inter_num_interval: Intervals | None = Field(description="Keep users by their likes, as `'[10,inf)'`.")
    item_inter_num_interval: Intervals | None = Field(description="Keep items likewise. Both repeat until they hold.")
    user_sample: Count | None = Field(description="Keep a random sample of this many users.")
    keep_intervened: Share = Field(description="Share of the intervened training rows to keep.")
    split_seed: Seed | None = Field(description="Seeds the split and the user sample; empty means `seed`.")
    MAX_ITEM_LIST_LENGTH: Annotated[Count, Field(le=10_000)] = Field(description="History length of sequential models.")


class EvaluationSettings(Group):
    """How the data is split, and how lists are ranked and scored."""

    eval_args: EvalArgs = Field(description="The split, and how it is scored.")
    metrics: Annotated[Names, Field(min_length=1)] = Field(
        description="RecBole's top-K metrics, our bias metrics and [your own](extending-parts.md)."
    )
    topk: Annotated[list[Annotated[Count, Field(le=10_000)]], Listed, Field(min_length=1)] = Field(
        description="List lengths."
    )
    valid_metric: str = Field(description="The metric for early stopping and for every choice made on validation.")
    candidates: ItemList = Field(description="A table with an item column, or a list of ids: only these are ranked.")
    blocked: ItemList = Field(description="Likewise, the items that are never ranked. Training still uses every row.")
    valid_users: Count = Field(description="Validation ranks for a fixed sample of at most this many users.")
    head_share: Annotated[Share, Field(gt=0)] = Field(description="Share of training rows that the head items hold.")
    tail_ratio: Positive = Field(description="The tail of RecBole's `TailPercentage`.")
    dial: bool = Field(description="Rank through [the dial](dial.md). It is on for DTDN and PopEASE.")
    accuracy_budget: Fraction = Field(
        description="The share of `valid_metric` that the dial may spend on even lists; 0.05 for your own file."
    )
    references: bool = Field(description="Also test bestsellers, recent bestsellers and plain EASE on the same split.")
    metric_decimal_place: Whole = Field(description="Decimals of a metric.")


class TrainingSettings(Group):
    """The training loop and the optimiser."""

    epochs: Count = Field(description="Most epochs.")
    eval_step: Count = Field(description="Epochs between validations.")
    stopping_step: Whole = Field(description="Validations in a row without a new best that are allowed.")
    train_batch_size: Count | None = Field(description="Positives × negatives a step; empty: see `steps_per_epoch`.")
    train_neg_sample_args: NegativeSampling | None = Field(description="Negative sampling.")
    learner: Literal["adam", "dense_adam", "amsgrad", "sparse_adam", "adamw", "sgd", "adagrad", "rmsprop"] = Field(
        description="The optimiser. On MF, `adam` moves only the rows of the batch; `dense_adam` is torch's."
    )
    learning_rate: Positive = Field(description="Step size.")
    weight_decay: Weight | None = Field(description="L2 penalty in the optimiser; empty: see `decay_per_row`.")
    clip_grad_norm: dict[Literal["max_norm", "norm_type"], Positive] | None = Field(
        description="Gradient clipping, as `{max_norm: 5}`."
    )
    shuffle: bool = Field(description="Shuffle the rows each epoch.")
    loss_decimal_place: Whole = Field(description="Decimals of a logged loss.")

    @field_validator("learner", mode="before")
    @classmethod
    def _lower_case(cls, learner: Any) -> str:
        return str(learner).lower()

    @field_validator("clip_grad_norm")
    @classmethod
    def _needs_norm(cls, clipping: dict[str, float] | None) -> dict[str, float] | None:
        if clipping and "max_norm" not in clipping:
            raise ValueError("it needs max_norm")
        return clipping


class Settings(TrainingSettings, EvaluationSettings, DataSettings, RunSettings):
    """What every model takes, RecBole's own included."""

    @property
    def seed_of_split(self) -> int:
        """`split_seed`, or `seed` where that is empty."""
        return self.seed if self.split_seed is None else self.split_seed


class RecipeSettings(Settings):
    """What our own trained models add."""

    steps_per_epoch: Count = Field(description="Sets the batch size when `train_batch_size` is empty.")
    decay_per_row: Weight = Field(description="When `weight_decay` is empty, it is this over the training rows.")
    betas: tuple[Fraction, Fraction] = Field(description="Adam's two decay rates.")
    average_epochs: Weight = Field(description="Rank with a moving average of the weights over this span; 0 is off.")
    plateau_step: Count | None = Field(description="Cut the rate tenfold after this many validations without a best.")
