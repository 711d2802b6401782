"""What readers of a run folder need to know of one that `update` wrote.

Such a folder has the newer rows, all for training, and a refit model. Nothing was measured on them. Its scores are
those of the run that the updates began from, of which it keeps a copy.
"""

from recbole_debias.trainer.run_folder import RunFolder

MEASURED_RUN = "measured"  # The subfolder with that copy.


def is_update(folder: RunFolder) -> bool:
    """Whether `update` wrote the folder."""
    return "update" in folder.record()


def measured_folder(folder: RunFolder) -> RunFolder:
    """The run that has the held-out rows and the measured model: `folder` itself, unless it is an update."""
    return RunFolder(folder.path / MEASURED_RUN) if is_update(folder) else folder


def whose_scores(folder: RunFolder) -> str | None:
    """The sentences that go with any score of an update; `None` for any other run."""
    if not is_update(folder):
        return None
    update = folder.record()["update"]
    return (
        f"These scores are those of an earlier run, on {update['measured_on']}. "
        f"The model has been updated {update['number']} time(s) since, and was not measured again."
    )
