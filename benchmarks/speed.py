"""Times the product beside its peers, in units of T: one epoch of RecBole's own BPR on FOLDER, on one thread.

FOLDER holds already split files. The peers need `pip install ".[benchmarks]"`. All sections take over an hour.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from generated import write_clicks
from jobs import Job, Jobs

from recbole_debias.settings.files import read_settings, shipped

SECTIONS = "epochs,threads,main,tasks,scaling,peers,sequences,models"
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
    "Vanilla on MF": ["--model=Vanilla", "--epochs=8"],
    "Vanilla on LightGCN": ["--model=Vanilla", "--backbone=LightGCN", "--epochs=1"],
    "MACR": ["--model=MACR", "--epochs=8"],
    "DICE, 2 negatives, L1": [*TWO_NEGATIVES, "--dis_loss=L1", "--epochs=6"],
    "DICE, 2 negatives, dCor": [*TWO_NEGATIVES, "--dis_loss=dcor", "--epochs=2"],
}
BLAS = """
import sys, timeit, torch
torch.set_num_threads(int(sys.argv[1]))
x = torch.randn(2048, 2048)
print(sorted(timeit.repeat(lambda: x @ x, number=1, repeat=9))[4])
"""
PEERS = ["implicit BPR", "implicit ALS", "EASE", "BPR", "LightGCN"]
OURS: dict[str, dict[str, Any]] = {"DTDN": {}, "DTDN, -c quick": read_settings(shipped("settings")["quick"])}


def usual_epoch(result: dict[str, Any]) -> float:
    """The first one also loads compiled code."""
    first, *later = result["seconds"]["epochs"]
    return float(median(later or [first]))


class Bench(Jobs):
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        super().__init__(scratch)
        self.args, self.folder = args, args.folder.resolve()
        self.data, self.device = f"--dataset={self.folder}", f"--use_gpu={args.gpu}"
        self.unit = float(self.python("-c", STOCK_EPOCH, str(self.folder.parent), self.folder.name).output)
        print(f"T = {self.unit:.2f} s", flush=True)
        self.run("--epochs=1")  # Compiles the primitives if they are not cached yet.

    def run(self, *words: str, refit: bool = False) -> tuple[Job, dict[str, Any]]:
        return super().run(*words, self.device, *["--refit=false"] * (not refit))

    def show(self, name: str, seconds: float, note: str = "") -> None:
        print(f"{name:52} {seconds:8.2f} s {seconds / self.unit:7.3f} T  {note}", flush=True)

    def show_job(self, name: str, job: Job, note: str = "") -> None:
        self.show(name, job.seconds, f"{job.gigabytes:.2f} GB  {note}")

    def dataset(self, size: str) -> str:
        """A number of generated rows, `folder`, or the name of a data set."""
        if size.isdecimal():
            return str(write_clicks(self.scratch / f"{size}.csv", int(size)))
        return str(self.folder) if size == "folder" else size

    def epochs(self) -> None:
        for name, words in EPOCHS.items():
            job, result = self.run(self.data, *SMALL_STEPS, *words)
            self.show(f"epoch of {name}", usual_epoch(result))
            if name == "Vanilla on MF":
                self.show("  its validation pass", median(result["seconds"]["validations"]))
                loading = max(0, result["seconds"]["epochs"][0] - usual_epoch(result))
                self.show("  its start to first batch", job.started_training + loading)

    def threads(self) -> None:
        seconds: dict[str, list[float]] = {}
        for count in "12":
            seconds.setdefault("a BLAS product", []).append(float(self.python("-c", BLAS, count).output))
            for model, backbone in (("DTDN", "LightGCN"), ("DTDN", "MF"), ("Vanilla", "MF")):
                words = [f"--model={model}", f"--backbone={backbone}", "--epochs=3", f"--threads={count}"]
                result = self.run(self.data, *words)[1]
                seconds.setdefault(f"epoch of {model} on {backbone}", []).append(usual_epoch(result))
            seconds.setdefault("a validation pass", []).append(median(result["seconds"]["validations"]))
        for name, (one, two) in seconds.items():
            self.show(f"{name}, two threads", two, f"{one / two:.2f} times as fast as one")

    def main(self) -> None:
        self.show("--help", self.command("--help").seconds)
        for size in ("ml-100k", "folder"):
            job, result = self.run(f"--dataset={self.dataset(size)}")
            self.show_job(f"run, {size}, command", job, f"Recall@20 {result['test_result']['recall@20']}")
            code = f"rd.run(dataset={self.dataset(size)!r}, use_gpu={self.args.gpu})"
            self.show_job(f"run, {size}, Python", self.call(code))

    def tasks(self) -> None:
        for size in self.args.sizes.split(","):
            data = self.dataset(size)
            run = self.run(f"--dataset={data}", "--backbone=MF", "--epochs=1")[1]["output"]
            pair = {"models": "Vanilla,PopNeg", "dataset": data, "epochs": 1, "use_gpu": self.args.gpu}
            tasks = {
                "split": ([data], f"rd.split({data!r}, OUTPUT)"),
                "recommend": ([run], f"rd.load({run!r}).recommend()"),
                "report": ([run], f"rd.report({run!r}, OUTPUT)"),
                "compare": (
                    [f"--{key}={value}" for key, value in pair.items()],
                    f"rd.compare(**{pair}, output=OUTPUT)",
                ),
            }
            for name, (words, code) in tasks.items():
                output = self.new_name() + ".csv" * (name == "recommend")
                self.show_job(f"{name}, {size}, command", self.command(name, *words, f"--output={output}"))
                self.show_job(f"{name}, {size}, Python", self.call(code.replace("OUTPUT", repr(self.new_name()))))

    def scaling(self) -> None:
        for rows in (10**6, 10**7):
            data = self.dataset(str(rows))
            self.show_job(f"split, {rows:,} rows", self.command("split", data, f"--output={self.new_name()}"))
            job, result = self.run(f"--dataset={data}", refit=True)
            self.show(f"DTDN epoch, {rows:,} rows", usual_epoch(result))
            self.show_job("  its whole run, refit included", job, f"{len(result['history'])} epochs")
            job = self.command("recommend", result["output"], "--output=lists.csv")
            self.show_job(f"recommend, {rows:,} rows", job)

    def curve(self, model: str, settings: dict[str, Any]) -> dict[str, Any]:
        script, limit = Path(__file__).resolve().with_name("curves.py"), self.args.limit * self.unit
        given = json.dumps(settings | {"use_gpu": self.args.gpu})
        return dict(json.loads(self.python(str(script), model, str(self.folder), str(limit), given).output))

    def peers(self) -> None:
        ours = {name: self.curve("DTDN", settings)["curve"] for name, settings in OURS.items()}
        for name, curve in ours.items():
            seconds, best = max(curve, key=lambda point: point[1])
            self.show(f"{name} reaches its best, {best:.4f}", seconds)
        for peer in PEERS:
            found = self.curve(peer, {})
            seconds, best = max(found["curve"], key=lambda point: point[1])
            self.show(f"{peer} reaches its best, {best:.4f}", seconds, "cut off by --limit" * found["cut_off"])
            for name, curve in ours.items():
                own = next((spent for spent, recall in curve if recall >= best), float("inf"))
                self.show(f"  {name} reaches that", own, f"{seconds / own:.1f} times sooner")

    def sequences(self) -> None:
        for model in ("DCRec", "SASRec"):
            data = f"--dataset={self.args.sequences}"
            job, result = self.run(data, f"--model={model}", "--train_batch_size=512", "--epochs=1")
            self.show(f"epoch of {model}", usual_epoch(result), f"{job.gigabytes:.2f} GB")

    def models(self) -> None:
        for size in self.args.sizes.split(","):
            for model in sorted(shipped("model").keys() - {"DCRec"}):
                for backbone in [""] if model == "PopEASE" else self.args.backbones.split(","):
                    words = [f"--dataset={self.dataset(size)}", f"--model={model}"]
                    words += [f"--backbone={backbone}"] * bool(backbone) + self.args.settings.split()
                    job, result = self.run(*words)
                    seconds, count = result["seconds"], result["best_epoch"] + 1
                    note = f"epoch {usual_epoch(result):.2f} s, validation {median(seconds['validations']):.2f} s, "
                    note += f"best after {sum(seconds['epochs'][:count] + seconds['validations'][:count]):.1f} s, "
                    note += f"Recall@20 {result['test_result']['recall@20']}"
                    self.show_job(f"{model} {backbone}, {size}", job, note)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--only", default=SECTIONS, help="sections, of: %(default)s")
    parser.add_argument(
        "--sizes", default="ml-100k,folder", help="of `tasks` and `models`: %(default)s, or numbers of generated rows"
    )
    parser.add_argument("--backbones", default="MF,LightGCN", help="of `models`")
    parser.add_argument("--settings", default="", help="flags for the runs of `models`, such as '--epochs=2'")
    parser.add_argument("--sequences", default="ml-100k", help="the data set of that section, as an absolute path")
    parser.add_argument("--limit", type=float, default=100, help="a peer is cut off after this many T of training")
    parser.add_argument("--gpu", action="store_true", help="train on CUDA; `implicit` and T stay on the CPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.only.split(",")) - set(SECTIONS.split(",")):
        parser.error(f"there is no section {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments, Path(folder))
        for section in arguments.only.split(","):
            getattr(bench, section)()
