"""`planish train`."""

import argparse
import json
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from planish.cli import options
from planish.cli.console import Progress, show, show_json
from planish.errors import InputError, require
from planish.points.training.recipe import NETWORKS, Recipe

_EXAMPLES = """\
  planish train points meshes/ -o mine.safetensors --start default --points 5e6
  planish train points clouds/ -o light.safetensors --network pdlts-light --size augmented=8

An interrupted run goes on from its checkpoint when the command is repeated."""

_LOG_EVERY = 60  # seconds


def add(commands: Any) -> None:
    kinds = commands.add_parser("train", help="train a model").add_subparsers(required=True)
    parser = options.command(
        kinds, "points", "train a denoiser on meshes or clean clouds", _EXAMPLES
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("data", nargs="+", type=Path, help="files, .npz archives of clouds, or folders")
    add("-o", "--output", required=True, type=Path, help="the model to write (.safetensors)")
    add("--start", metavar="NAME|PATH", help="a model to fine-tune (default: from scratch)")
    add("--network", choices=NETWORKS, default=Recipe.network)
    add("--points", type=options.positive, default=Recipe.points, help="in all (default: 2e7)")
    add("--seed", type=int, default=0)
    add("--crop", type=options.positive, default=0, help="points in an example")
    add("--batch", type=options.positive, default=0, help="examples in a step")
    add("--rate", type=float, default=0, help="the highest learning rate")
    add("--size", type=size, action="append", metavar="NAME=JSON", help="change the architecture")
    add("--hold-out", action="store_true", help="leave one shape name in eight for validation")
    add("--overwrite", action="store_true", help="replace an existing model")
    options.add_device(parser)


def size(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    return name, json.loads(value)


def run(arguments: argparse.Namespace) -> int:
    require("torch", "train", "Training")
    from planish.points.training.loop import train
    from planish.points.training.shapes import load_shapes

    if arguments.output.exists() and not arguments.overwrite:
        raise InputError(f"{arguments.output} exists. Add --overwrite to replace it")
    if arguments.start and arguments.size:
        raise InputError("--size cannot change the architecture of the model given to --start")
    settings = {
        name: getattr(arguments, name) for name in ("network", "points", "seed", "crop", "batch")
    }
    rate = arguments.rate or (Recipe(arguments.network).rate / 4 if arguments.start else 0)
    recipe = Recipe(**settings, rate=rate, sizes=dict(arguments.size or ()))
    shapes = [s for s in load_shapes(arguments.data) if not (arguments.hold_out and s.held_out)]
    if not shapes:
        raise InputError("--hold-out leaves no shape to train on")
    losses: list[float] = []
    logged = started = time.monotonic()

    def report(step: int, loss: float) -> None:
        nonlocal logged
        losses.append(loss)
        progress("training", step, recipe.steps)
        if time.monotonic() > logged + _LOG_EVERY and not arguments.quiet:
            progress.close()
            print(
                f"step {step} of {recipe.steps}: loss {sum(losses) / len(losses):.4f}",
                file=sys.stderr,
            )
            logged = time.monotonic()
            losses.clear()

    with closing(Progress(arguments, " steps")) as progress:
        how = {"start": arguments.start, "device": arguments.device, "threads": arguments.threads}
        train(shapes, arguments.output, recipe, report=report, **how)
    result = {
        "shapes": len(shapes),
        "steps": recipe.steps,
        "seconds": round(time.monotonic() - started),
    }
    if arguments.json:
        show_json({"output": arguments.output, **result})
    elif not arguments.quiet:
        show(arguments.output, list(result.items()))
    return 0
