"""`planish train points`."""

import argparse
from contextlib import closing
from pathlib import Path
from typing import Any

from planish.cli import options
from planish.cli.console import TrainingLog
from planish.core.errors import InputError, require
from planish.core.files import check_output
from planish.points.training.recipe import NETWORKS, Recipe

_EXAMPLES = """\
  planish train points meshes/ -o mine.safetensors --start default --points 5e6
  planish train points clouds/ -o light.safetensors --network pdlts-light --size augmented=8

An interrupted run goes on from its checkpoint when the command is repeated."""


def add(kinds: Any) -> None:
    parser = options.command(
        kinds, "points", "train a denoiser on meshes or clean clouds", _EXAMPLES
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("data", nargs="+", type=Path, help="files, .npz archives of clouds, or folders")
    add("-o", "--output", required=True, type=Path, help="the model to write (.safetensors)")
    add("--start", metavar="NAME|PATH", help="a model to fine-tune (default: from scratch)")
    add("--teacher", metavar="NAME|PATH", help="a better model to distil")
    add("--network", choices=NETWORKS, default=Recipe.network)
    add("--points", type=options.positive, default=Recipe.points, help="in all (default: 2e7)")
    add("--seed", type=int, default=0)
    add("--crop", type=options.positive, default=0, help="points in an example")
    add("--batch", type=options.positive, default=0, help="examples in a step")
    add("--rate", type=float, default=0, help="the highest learning rate")
    add(
        "--size",
        type=options.setting,
        action="append",
        metavar="NAME=JSON",
        help="change the architecture, or grow that of --start",
    )
    add("--hold-out", action="store_true", help="leave one shape name in eight for validation")
    add("--leave-out", nargs="+", default=[], metavar="NAME", help="shapes not to train on")
    add("--overwrite", action="store_true", help="replace an existing model")
    options.add_device(parser)


def run(arguments: argparse.Namespace) -> int:
    require("torch", "train", "Training")
    from planish.points.training.loop import train
    from planish.points.training.shapes import load_shapes

    check_output(arguments.output)
    if arguments.output.exists() and not arguments.overwrite:
        raise InputError(f"{arguments.output} exists. Add --overwrite to replace it")
    if arguments.start and arguments.size and arguments.network != "default":
        raise InputError("--size cannot change a PD-LTS model given to --start")
    names = "network", "points", "seed", "crop", "batch", "teacher"
    settings = {name: getattr(arguments, name) for name in names}
    rate = arguments.rate or (Recipe(arguments.network).rate / 4 if arguments.start else 0)
    recipe = Recipe(**settings, rate=rate, sizes=dict(arguments.size or ()))
    shapes = load_shapes(arguments.data)
    if unknown := set(arguments.leave_out) - {shape.name for shape in shapes}:
        raise InputError(f"there is no shape named {min(unknown)} to leave out")
    shapes = [s for s in shapes if s.name not in arguments.leave_out]
    shapes = [s for s in shapes if not (arguments.hold_out and s.held_out)]
    if not shapes:
        raise InputError("--hold-out and --leave-out leave no shape to train on")
    with closing(TrainingLog(arguments)) as log:

        def report(step: int, loss: float) -> None:
            log("training", step, recipe.steps, loss)

        how = {"start": arguments.start, "device": arguments.device, "threads": arguments.threads}
        train(shapes, arguments.output, recipe, report=report, **how)
    log.finish({"shapes": len(shapes), "steps": recipe.steps})
    return 0
