"""The `recbole-debias` command. Nothing heavy is imported until a command needs it."""

import argparse
import csv
import gc
import os
import re
import sys
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import recbole_debias
from recbole_debias.errors import InputError
from recbole_debias.terminal import print_metrics

_ANY_SETTING = "Any setting may follow as --key=value or --key value; docs/settings.md lists them."


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(prog="recbole-debias", description="Measure and remove popularity bias.")
    parser.add_argument("--version", action="version", version=recbole_debias.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, epilog=_ANY_SETTING, allow_abbrev=False)

    def config_files(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "-c", "--config_files", nargs="+", action="extend", default=[], metavar="FILE",
            help="YAML settings, or the name of a shipped experiment; later ones win",
        )  # fmt: skip

    run = command("run", "Train a model, test it and keep it in a run folder.")
    run.add_argument("-m", "--model", help="DTDN (default), DICE, MACR, Vanilla, ..., or a stock RecBole model")
    run.add_argument("-d", "--dataset", help="a name under --data_path (default ml-100k), or your own file")
    run.add_argument("--output", metavar="DIR", help="the run folder (default: a new one under saved/)")
    config_files(run)

    hyper = command("hyper", "Recbole-Debias's grid search over a RecBole parameter file, in one process.")
    hyper.add_argument("--params_file", required=True, help="lines such as: learning_rate choice [0.01,0.001]")
    hyper.add_argument("--output_file", default="hyper_example.result", help="gets every trial's result")
    config_files(hyper)

    split = command("split", "Write a split as atomic files, for other tools.")
    split.add_argument("dataset", metavar="FILE", help="your own file, or a name under --data_path")
    split.add_argument("--output", metavar="DIR", required=True, help="gets DIR/<its name>.{train,valid,test}.inter")
    config_files(split)

    evaluate = command("evaluate", "Score a run again, with other metrics or list lengths if you like.")
    evaluate.add_argument("--part", default="test", help="test (default) or valid")
    evaluate.add_argument("--output", metavar="FILE", help="also write the metrics as JSON")

    recommend = command("recommend", "Write each user's top items.")
    recommend.add_argument("--top", type=int, default=20, help="items a user (default 20)")
    recommend.add_argument("--users", help="ids with commas between them (default: all, or those of --history)")
    recommend.add_argument(
        "--exclude", help="what lists leave out: all (default), none, or of train,valid,test,disliked"
    )
    recommend.add_argument("--history", metavar="FILE", help="more interactions, such as those of new users")
    recommend.add_argument("--output", metavar="FILE", help=".csv, .tsv or .parquet (default: CSV on standard output)")

    export = command("export", "Write user and item vectors whose inner product is the ranking.")
    export.add_argument("--output", metavar="DIR", required=True, help="gets users.parquet and items.parquet")
    for one in (evaluate, recommend, export):
        one.add_argument("folder", metavar="DIR", help="a run folder")
    for one in (recommend, export):
        one.add_argument("--use", help="the refit model (default, where there is one) or the measured one")

    compare = command("compare", "Train models, backbones and seeds on one split, and test their differences.")
    compare.add_argument("-m", "--models", "--model", help="names with commas between them")
    compare.add_argument("--backbones", help="MF, LightGCN or both (default: each model's own)")
    compare.add_argument("--seeds", help="such as 1,2,3; the split stays the same")
    compare.add_argument("--baseline", help="what the others are tested against (default: Vanilla, or the first)")
    compare.add_argument("--experiment", metavar="FILE", help="a file of runs, or the name of a shipped one")

    tune = command("tune", "Search a model's settings on validation, then test the winner once.")
    tune.add_argument("-m", "--model", help="the model (default DTDN)")
    tune.add_argument(
        "--space", "--params_file", metavar="FILE", help="YAML or a RecBole parameter file (default: shipped)"
    )
    tune.add_argument("--search", default="optuna", help="optuna (default), random or grid")
    tune.add_argument("--trials", type=int, help="default 16; a grid runs all its points")
    tune.add_argument("--asha", default="true", help="stop weak trials early: true (default) or false")
    for one in (compare, tune):
        one.add_argument("-d", "--dataset", help="a name under --data_path (default ml-100k), or your own file")
        one.add_argument("--output", metavar="DIR", help="gets summary.csv, report.html and the runs")
        one.add_argument("--ray_address", help="an existing Ray cluster (default: a private one on this machine)")
        config_files(one)

    report = command("report", "Write the HTML page, figures and tables of a run, a comparison or a search.")
    report.add_argument("folder", metavar="DIR")
    report.add_argument("--output", metavar="DIR", help="where to write them (default: in the folder itself)")
    return parser, commands.choices


def take_settings(words: Sequence[str], own: Container[str]) -> tuple[list[str], dict[str, Any]]:
    """The command's `own` options, and the settings: `--key=value`, `--key value`, or a bare `--key` for true.

    argparse cannot leave the settings aside itself: it takes one whose value has a space for a positional argument.
    """
    words, left, settings = list(words), [], dict[str, Any]()
    while words:
        key, has_value, value = (word := words.pop(0)).partition("=")
        if not key.startswith("--") or key in own:
            left.append(word)
            continue
        if not has_value:
            value = words.pop(0) if words and not re.match(r"--|-[a-z]$", words[0]) else "true"
        if settings.setdefault(key[2:].replace("-", "_"), value) != value:
            raise InputError(f"{key} is given twice, with different values.")
    return left, settings


def _files(names: Sequence[str]) -> list[str]:
    """Recbole-Debias takes several files as one string with spaces."""
    return [part for name in names for part in ([name] if os.path.exists(name) else name.split())]


def _run(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    result = recbole_debias.run(args.model, args.dataset, _files(args.config_files), settings)
    title = f"Test result of {result['model']} on {result['dataset']}, at its best epoch ({result['best_epoch']})"
    print_metrics(title, result["test_result"])
    for name, groups in result.get("test_groups", {}).items():
        key = result["valid_metric"] if result["valid_metric"] in groups[0] else list(groups[0])[-1]
        print(
            f"{key} by {name.replace('_', ' ')}:", ", ".join(f"{one['from']}-{one['to']}: {one[key]}" for one in groups)
        )
    print(f"Run folder: {result['output']}")


def _hyper(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    from recbole.trainer import HyperTuning

    from recbole_debias.quick_start import objective_function

    def objective(point: dict[str, Any], files: list[str]) -> dict[str, Any]:
        return objective_function(settings | point, files, saved=False)

    tuning = HyperTuning(objective, params_file=args.params_file, fixed_config_file_list=_files(args.config_files))
    try:
        tuning.run()
    finally:
        if tuning.params2result:
            tuning.export_result(args.output_file)
    print("best params: ", tuning.best_params)
    print("best result: ", tuning.params2result[tuning.params2str(tuning.best_params)], sep="\n")


def _split(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    recbole_debias.split(args.dataset, args.output, _files(args.config_files), settings)
    print(f"Split written to {args.output}")


def _evaluate(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    from recbole_debias.serving.writing import refuse_existing
    from recbole_debias.storage import write_json

    refuse_existing([Path(args.output)] if args.output else [])
    result = recbole_debias.evaluate(args.folder, args.part, **settings)
    print_metrics(f"The measured model of {args.folder} on its {args.part} part", result)
    if args.output:
        write_json(Path(args.output), result)


def _recommend(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    users = None if args.users is None else next(csv.reader([args.users]))
    recbole_debias.recommend(
        args.folder, args.output, users, args.top, args.exclude, args.history, args.use, **settings
    )
    if args.output:
        print(f"Lists written to {args.output}")


def _export(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    vectors = recbole_debias.export(args.folder, args.output, args.use, **settings)
    print(f"Vectors of {len(vectors.users):,} users and {len(vectors.items):,} items written to {args.output}")


def _conclude(summary: Any) -> None:
    print(*summary.attrs["verdict"], f"Report: {Path(summary.attrs['output'], 'report.html')}", sep="\n")


def _compare(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    plan = (args.models, args.dataset, args.backbones, args.seeds, args.baseline, args.experiment)
    _conclude(summary := recbole_debias.compare(*plan, args.ray_address, _files(args.config_files), **settings))
    if failed := (summary["status"] == "failed").sum():
        raise InputError(f"{failed} of {len(summary)} runs failed. Their errors are above and in summary.csv.")


def _tune(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    plan = (args.model, args.dataset, args.space, args.search, args.trials, args.asha)
    _conclude(recbole_debias.tune(*plan, args.ray_address, _files(args.config_files), **settings))


def _report(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    for key in settings:
        raise InputError(f"report takes no setting such as '{key}'.")
    print(f"Report: {recbole_debias.report(args.folder, args.output)}")


_COMMANDS = {
    "compare": _compare,
    "tune": _tune,
    "report": _report,
    "run": _run,
    "hyper": _hyper,
    "split": _split,
    "evaluate": _evaluate,
    "recommend": _recommend,
    "export": _export,
}


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    parser, commands = _parsers()
    try:
        chosen = commands.get(words[0], parser) if words else parser
        left, settings = take_settings(words, chosen._option_string_actions)
        args = parser.parse_args(left)
        if args.command in ("run", "compare", "tune") and args.output:
            settings["output"] = args.output
        gc.disable()  # Collecting while torch and pandas are imported frees nothing and takes a fifth of the time.
        try:
            recbole_debias.register()
        finally:
            gc.freeze()
            gc.enable()
        _COMMANDS[args.command](args, settings)
    except (InputError, OSError, MemoryError) as error:
        print(f"error: {error or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. To continue, repeat the command with --resume --output=<its folder>.", file=sys.stderr)
        return 130
    return 0
