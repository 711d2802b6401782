"""The commands that train one model or split data."""

import argparse
from typing import Any

import recbole_debias
from recbole_debias.commands.options import Commands, add_command, add_config_files, config_files
from recbole_debias.outputs import expanded
from recbole_debias.terminal import print_metrics


def add_to(commands: Commands) -> None:
    run = add_command(commands, "run", "Train a model, test it and keep it in a run folder.", _run)
    run.add_argument("-m", "--model", help="DTDN (default), DICE, Vanilla, ..., one of RecBole's, or FILE.py:Class")
    run.add_argument("-d", "--dataset", help="a name under --data_path (default ml-100k), or your own file")
    run.add_argument("--output", metavar="DIR", help="the run folder (default: a new one under saved/)")
    run.add_argument("--ray_address", metavar="HOST:PORT", help="a Ray cluster that solves large item links")
    add_config_files(run)

    hyper = add_command(
        commands, "hyper", "Recbole-Debias's grid search over a RecBole parameter file, in one process.", _hyper
    )
    hyper.add_argument("--params_file", required=True, help="lines such as: learning_rate choice [0.01,0.001]")
    hyper.add_argument("--output_file", default="hyper_example.result", help="gets every trial's result")
    add_config_files(hyper)

    split = add_command(commands, "split", "Write a split as atomic files, for other tools.", _split)
    split.add_argument("dataset", metavar="FILE", help="your own file, or a name under --data_path")
    split.add_argument("--output", metavar="DIR", required=True, help="gets DIR/<its name>.{train,valid,test}.inter")
    add_config_files(split)


def _run(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    result = recbole_debias.run(
        args.model, args.dataset, config_files(args), settings, ray_address=args.ray_address, overwrite=args.overwrite
    )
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

    run_hyper(args.params_file, expanded(args.output_file), config_files(args), settings, args.overwrite)


def _split(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    recbole_debias.split(args.dataset, args.output, config_files(args), settings, overwrite=args.overwrite)
    print(f"Split written to {args.output}")
