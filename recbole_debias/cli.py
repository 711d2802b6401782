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
from recbole_debias.allocation import is_out_of_memory, out_of_memory_message
from recbole_debias.errors import InputError
from recbole_debias.outputs import expanded
from recbole_debias.process import claim_process
from recbole_debias.terminal import print_metrics

_ANY_SETTING = "Any setting may follow as --key=value or --key value; docs/settings.md lists them."
_BROKEN_PIPE = 141  # The status that a shell gives a program whose reader has gone.


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(prog="recbole-debias", description="Measure and remove popularity bias.")
    parser.add_argument("--version", action="version", version=recbole_debias.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, epilog=_ANY_SETTING, allow_abbrev=False)
        added.add_argument(
            "--overwrite", action="store_true", help="also replace files that are not an earlier output of this kind"
        )
        return added

    def config_files(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "-c", "--config_files", nargs="+", action="extend", default=[], metavar="FILE",
            help="YAML settings, or the name of a shipped file; later ones win",
        )  # fmt: skip

    run = command("run", "Train a model, test it and keep it in a run folder.")
    run.add_argument("-m", "--model", help="DTDN (default), DICE, Vanilla, ..., one of RecBole's, or FILE.py:Class")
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
        one.add_argument("-m", "--model", metavar="FILE.py:Class", help="the run's model, if it is your own")
    for one in (recommend, export):
        one.add_argument("--use", help="the refit model (default, where there is one) or the measured one")

    compare = command("compare", "Train models, backbones and seeds on one split, and test their differences.")
    compare.add_argument("-m", "--models", "--model", help="names or FILE.py:Class, with commas between them")
    compare.add_argument(
        "--backbones", help="MF, LightGCN or both (default: the models' own if they agree, or else MF)"
    )
    compare.add_argument("--seeds", help="such as 1,2,3; the split stays the same")
    compare.add_argument("--baseline", help="what the others are tested against (default: Vanilla, or the first)")
    compare.add_argument("--experiment", metavar="FILE", help="a file of runs, or the name of a shipped one")

    tune = command("tune", "Search a model's settings on validation, then test the winner once.")
    tune.add_argument("-m", "--model", help="a name (default DTDN), or FILE.py:Class")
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
    report.add_argument("-m", "--model", "--models", help="each FILE.py:Class of yours that the runs use, with commas")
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
    return [part for name in names for part in ([name] if expanded(name).exists() else name.split())]


def _run(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    result = recbole_debias.run(args.model, args.dataset, _files(args.config_files), settings, overwrite=args.overwrite)
    title = f"Test result of {result['model']} on {result['dataset']}, at its best epoch ({result['best_epoch']})"
    print_metrics(title, result["test_result"])
    for name, groups in result.get("test_groups", {}).items():
        key = result["valid_metric"] if result["valid_metric"] in groups[0] else list(groups[0])[-1]
        print(
            f"{key} by {name.replace('_', ' ')}:", ", ".join(f"{one['from']}-{one['to']}: {one[key]}" for one in groups)
        )
    print(*result["conclusion"], sep="\n")
    print(f"Run folder: {result['output']}")


def _hyper(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    from recbole_debias.adapter.debias_hyper import run_hyper

    run_hyper(args.params_file, expanded(args.output_file), _files(args.config_files), settings, args.overwrite)


def _split(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    recbole_debias.split(args.dataset, args.output, _files(args.config_files), settings, overwrite=args.overwrite)
    print(f"Split written to {args.output}")


def _evaluate(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    result = recbole_debias.evaluate(
        args.folder, args.part, output=args.output, model=args.model, overwrite=args.overwrite, **settings
    )
    print_metrics(f"The measured model of {args.folder} on its {args.part} part", result)


def _recommend(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    users = None if args.users is None else next(csv.reader([args.users]))
    settings |= {"model": args.model, "overwrite": args.overwrite}
    recbole_debias.recommend(
        args.folder,
        args.output,
        users,
        top=args.top,
        exclude=args.exclude,
        history=args.history,
        use=args.use,
        **settings,
    )
    if args.output:
        print(f"Lists written to {args.output}")


def _export(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    vectors = recbole_debias.export(
        args.folder, args.output, args.use, model=args.model, overwrite=args.overwrite, **settings
    )
    print(f"Vectors of {len(vectors.users):,} users and {len(vectors.items):,} items written to {args.output}")


def _conclude(summary: Any) -> None:
    print(*summary.attrs["verdict"], f"Report: {Path(summary.attrs['output'], 'report.html')}", sep="\n")


def _compare(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    summary = recbole_debias.compare(
        args.models,
        args.dataset,
        backbones=args.backbones,
        seeds=args.seeds,
        baseline=args.baseline,
        experiment=args.experiment,
        ray_address=args.ray_address,
        config_file_list=_files(args.config_files),
        overwrite=args.overwrite,
        **settings,
    )
    _conclude(summary)
    if failed := (summary["status"] == "failed").sum():
        raise InputError(f"{failed} of {len(summary)} runs failed. Their errors are above and in summary.csv.")


def _tune(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    summary = recbole_debias.tune(
        args.model,
        args.dataset,
        space=args.space,
        search=args.search,
        trials=args.trials,
        asha=args.asha,
        ray_address=args.ray_address,
        config_file_list=_files(args.config_files),
        overwrite=args.overwrite,
        **settings,
    )
    _conclude(summary)


def _report(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    page = recbole_debias.report(args.folder, args.output, model=args.model, overwrite=args.overwrite, **settings)
    print(f"Report: {page}")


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
    if argv is None:  # Otherwise a program is calling us, and the process is its own.
        claim_process()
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
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python flushes once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0 if words[0] == "recommend" else _BROKEN_PIPE  # Another command may have had work left.
    except Exception as error:
        if is_out_of_memory(error):
            message = out_of_memory_message(error)
        elif isinstance(error, InputError | OSError):
            message = str(error)
        else:
            raise
        print(f"error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. To continue, repeat the command with --resume --output=<its folder>.", file=sys.stderr)
        return 130
    return 0
