"""Times the steps of training, and each model beside its peers.

The unit T is one epoch of RecBole's own BPR on FOLDER, on one thread.
FOLDER holds already split files. The peers need `pip install ".[benchmarks]"`. All sections take over an hour.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from jobs import Job
from stopwatch import Stopwatch

from recbole_debias import registry
from recbole_debias.model.base import GeneralModel
from recbole_debias.settings.files import read_settings, shipped

SECTIONS = "epochs,threads,scaling,peers,sequences,models"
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


def general_models() -> list[str]:
    return [name for name in sorted(shipped("model")) if issubclass(registry.models.get(name), GeneralModel)]


class Bench(Stopwatch):
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args = args
        super().__init__(args.folder, scratch)
        self.data = f"--dataset={self.folder}"

    def run(self, *words: str) -> tuple[Job, dict[str, Any]]:
        return super().run(*words, f"--use_gpu={self.args.gpu}")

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

    def scaling(self) -> None:
        steps = []
        for rows in (10**6, 10**7):
            data = self.dataset(str(rows))
            split = self.command("split", data, f"--output={self.new_name()}")
            job, result = self.run(f"--dataset={data}")
            epochs = result["seconds"]["epochs"]
            self.show_job(f"the default run, {rows:,} rows", job, f"epochs of {epochs} s")
            steps.append(
                {"split": split.seconds, "an epoch": usual_epoch(result)}
                | {"a validation": median(result["seconds"]["validations"])}
                | result["seconds"]["steps"]
            )
        small, large = steps
        for name, seconds in large.items():
            self.show(f"  {name}", seconds, f"{seconds / small[name]:.1f} times the {small[name]:.2f} s of a tenth")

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
            job, result = self.run(data, f"--model={model}", "--epochs=1")
            self.show(f"epoch of {model}", usual_epoch(result), f"{job.gigabytes:.2f} GB")

    def models(self) -> None:
        for model in self.args.models.split(",") if self.args.models else general_models():
            has_backbone = "backbone" in registry.models.get(model).Settings.model_fields
            for backbone in self.args.backbones.split(",") if has_backbone else [""]:
                on_backbone = [f"--backbone={backbone}"] if backbone else []
                job, result = self.run(self.data, f"--model={model}", *on_backbone, *self.args.settings.split())
                seconds = result["seconds"]
                note = f"{len(seconds['epochs'])} epochs of {usual_epoch(result):.2f} s, "
                note += f"validation {median(seconds['validations']):.2f} s, "
                note += f"Recall@20 {result['test_result']['recall@20']}"
                self.show_job(f"{model} {backbone}", job, note)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--only", default=SECTIONS, help="sections, of: %(default)s")
    parser.add_argument("--models", help="of `models`; by default all general ones")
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
