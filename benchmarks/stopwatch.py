"""Jobs that are timed in the unit T: one epoch of RecBole's own BPR on already split files, on one thread."""

from pathlib import Path

from generated import write_clicks
from jobs import Job, Jobs

_STOCK_EPOCH = """
import sys, time, torch, recbole_debias
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer
recbole_debias.register()  # Only for the repairs without which RecBole does not start on NumPy 2.
torch.set_num_threads(1)
place = {"data_path": sys.argv[1], "benchmark_filename": ["train", "valid", "test"], "gpu_id": ""}
config = Config("BPR", sys.argv[2], None, place)
train = data_preparation(config, create_dataset(config))[0]
trainer = get_trainer(config["MODEL_TYPE"], "BPR")(config, get_model("BPR")(config, train.dataset))
seconds = []
for epoch in range(3):
    started = time.perf_counter()
    trainer._train_epoch(train, epoch)
    seconds.append(time.perf_counter() - started)
print(sorted(seconds)[1])
"""


class Stopwatch(Jobs):
    """It measures T on `folder` first, and then prints a line for each figure."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        super().__init__(scratch)
        self.folder = folder.resolve()
        self.unit = float(self.python("-c", _STOCK_EPOCH, str(self.folder.parent), self.folder.name).output)
        print(f"T = {self.unit:.2f} s", flush=True)
        self.run("--epochs=1", "--item_prior=ease")  # Compiles the primitives if they are not cached yet.

    def show(self, name: str, seconds: float, note: str = "") -> None:
        print(f"{name:56} {seconds:8.2f} s {seconds / self.unit:7.3f} T  {note}", flush=True)

    def show_job(self, name: str, job: Job, note: str = "") -> None:
        self.show(name, job.seconds, f"{job.gigabytes:.2f} GB  {note}")

    def dataset(self, name: str) -> str:
        """What `--dataset` takes for a number of generated rows, a path, or the name of a data set."""
        if name.isdecimal():
            return str(write_clicks(self.scratch / f"{name}.csv", int(name)))
        return str(Path(name).resolve()) if Path(name).exists() else name
