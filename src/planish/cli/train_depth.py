"""`planish train depth`."""

import argparse
import shutil
from contextlib import closing
from pathlib import Path
from typing import Any

from planish.cli import options
from planish.cli.console import TrainingLog
from planish.core.errors import InputError, require, require_photos
from planish.core.files import check_output

_EXAMPLES = """\
  planish train depth photos/ furniture/ --validation scene/ -o depth.safetensors

An interrupted run goes on from its checkpoint when the command is repeated."""


def add(kinds: Any) -> None:
    parser = options.command(kinds, "depth", "train the depth head", _EXAMPLES)
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("data", nargs="+", type=Path, help="sharp photos, scenes, meshes, furniture, or folders")
    add("-o", "--output", required=True, type=Path, help="the model to write (.safetensors)")
    add("--validation", nargs="+", required=True, type=Path, help="other scenes, with true depth")
    add("--scenes", type=options.positive, default=226, help="to render")
    add("--steps", type=options.positive, default=3200)
    add("--batch", type=options.positive, default=4, help="views in a step")
    add("--groups", type=options.positive, default=4, help="of views from each validation scene")
    add("--seed", type=int, default=0)
    add("--overwrite", action="store_true", help="replace an existing model")
    options.add_device(parser)


def run(arguments: argparse.Namespace) -> int:
    require_photos()
    require("embreex", "train", "Training")
    import torch

    from planish.core.devices import torch_device
    from planish.core.threads import thread_count
    from planish.photos.export.dataset import Dataset
    from planish.photos.inference import load_inference
    from planish.photos.training.depth import DepthRecipe, train_head
    from planish.photos.training.depth_calibration import calibrated

    output, threads = arguments.output, thread_count(arguments.threads)
    recipe = DepthRecipe(arguments.scenes, arguments.steps, arguments.batch, arguments.seed)
    check_output(output)
    if output.exists() and not arguments.overwrite:
        raise InputError(f"{output} exists. Add --overwrite to replace it")
    validation = [Dataset.read(path) for path in arguments.validation]
    if lacking := [scene.folder for scene in validation if not scene.has_depth]:
        raise InputError(f"{lacking[0]} has no true depth to calibrate on")
    torch.set_num_threads(threads)
    device, inference = torch_device(arguments.device), load_inference(device="cpu")
    folder = output.with_name(output.name + ".work")
    with closing(TrainingLog(arguments)) as log:

        def report(step: int, loss: float) -> None:
            log("depth", step, recipe.steps, loss)

        head = train_head(arguments.data, recipe, folder, device, threads, report)
    model = calibrated(head, validation, inference, arguments.groups, recipe.seed)
    model.recipe["batch"] = recipe.batch
    model.stored(torch.float16).save(output)
    shutil.rmtree(folder)
    log.finish({"scenes": recipe.scenes})
    return 0
