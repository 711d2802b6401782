"""Times the product beside stock RecBole, in units of T: one epoch of RecBole's own BPR on one thread.

python benchmarks/speed.py FOLDER [--only=epochs,main,serving,loading,scaling]

FOLDER holds already split files. Every job runs in a process of its own, so start-up and peak memory are real.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

STOCK_EPOCH = """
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
SMALL_STEPS = ["--threads=1", "--embedding_size=64", "--train_batch_size=2048"]
TWO_NEGATIVES = ["--model=DICE", "--train_neg_sample_args.sample_num=2"]
EPOCHS = {
    "Vanilla on MF": ["--model=Vanilla", "--epochs=4"],
    "Vanilla on LightGCN": ["--model=Vanilla", "--backbone=LightGCN", "--epochs=1"],
    "MACR": ["--model=MACR", "--epochs=4"],
    "DICE, 2 negatives, L1": [*TWO_NEGATIVES, "--dis_loss=L1", "--epochs=3"],
    "DICE, 2 negatives, dCor": [*TWO_NEGATIVES, "--dis_loss=dcor", "--epochs=2"],
}


class Job(NamedTuple):
    seconds: float
    gigabytes: float
    started_training: float


class Bench:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.data, self.scratch, self.count = f"--dataset={data}", scratch, 0
        stock = [sys.executable, "-W", "ignore", "-c", STOCK_EPOCH, str(data.parent), data.name]
        self.unit = float(subprocess.check_output(stock, cwd=scratch, stderr=subprocess.DEVNULL))
        print(f"T = {self.unit:.2f} s", flush=True)
        self.run("--epochs=1")  # Compiles the primitives if they are not cached yet.

    def show(self, name: str, seconds: float, note: str = "") -> None:
        print(f"{name:48} {seconds:8.2f} s {seconds / self.unit:7.3f} T  {note}", flush=True)

    def command(self, *words: str) -> Job:
        started, training = time.perf_counter(), float("nan")
        command = [sys.executable, "-m", "recbole_debias", *words]
        process = subprocess.Popen(
            command, cwd=self.scratch, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        line = ""
        for line in process.stderr or []:
            if line.startswith("Training "):
                training = time.perf_counter() - started
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{' '.join(words)} failed: {line}")
        return Job(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, training)

    def run(self, *words: str) -> tuple[Job, dict[str, Any]]:
        self.count += 1
        job = self.command("run", *words, "--use_gpu=false", f"--output=run{self.count}")
        return job, json.loads((self.scratch / f"run{self.count}" / "result.json").read_text())

    def epochs(self) -> None:
        for name, words in EPOCHS.items():
            job, result = self.run(self.data, *SMALL_STEPS, *words)
            first, *later = result["seconds"]["epochs"]
            self.show(f"epoch of {name}", float(np.median(later or [first])))
            if name == "Vanilla on MF":
                self.show("  its validation pass", float(np.median(result["seconds"]["validations"])))
                # The first epoch's excess is the loading of compiled code.
                self.show("  its start to first batch", job.started_training + max(0, first - np.median(later)))

    def main(self) -> None:
        self.show("--help", self.command("--help").seconds)
        self.show("DTDN on ml-100k, whole command", self.run()[0].seconds)
        job, result = self.run(self.data)
        self.show(
            "DTDN, whole command",
            job.seconds,
            f"{job.gigabytes:.2f} GB, Recall@20 {result['test_result']['recall@20']}",
        )

    def serving(self) -> None:
        self.run(self.data, "--epochs=1")
        job = self.command("recommend", f"run{self.count}", "--output=lists.csv")
        self.show("recommend, 20 items for every user", job.seconds, f"{job.gigabytes:.2f} GB")

    def generated(self, rows: int) -> str:
        """Long-tailed clicks: 20 rows a user, and a fifth as many items as users."""
        path, rng = self.scratch / f"{rows}.csv", np.random.default_rng(0)
        if not path.exists():
            weights = 1 / (10 + np.arange(rows // 100)) ** 0.9
            columns = {
                "user": rng.integers(rows // 20, size=rows),
                "item": rng.choice(len(weights), rows, p=weights / weights.sum()),
            }
            pd.DataFrame(columns | {"timestamp": rng.integers(10**9, 2 * 10**9, rows)}).to_csv(path, index=False)
        return path.name

    def loading(self) -> None:
        job = self.command("split", self.generated(10**7), "--output=split")
        self.show("split of a 10-million-row CSV, written out", job.seconds, f"{job.gigabytes:.2f} GB")

    def scaling(self) -> None:
        for rows in (10**6, 10**7):
            job, result = self.run(f"--dataset={self.generated(rows)}", "--epochs=1", "--refit=false")
            self.show(f"DTDN epoch on {rows:,} rows", result["seconds"]["epochs"][0], f"{job.gigabytes:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="epochs,main,serving,loading")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.folder.resolve(), Path(folder))
        for section in args.only.split(","):
            getattr(bench, section)()
