"""`planish evaluate views`."""

import argparse
from contextlib import closing
from pathlib import Path
from typing import Any

from planish.cli import options
from planish.cli.console import Progress, show_json, show_table
from planish.core.errors import InputError, require_photos

_EXAMPLES = """\
  planish evaluate views benchmark/
  planish evaluate views scenes/ --levels severe --views 4 --steps 0
  planish evaluate views benchmark/fountain --result scene/"""

_LEVELS = ("sharp", "moderate", "severe", "hard")
_COLUMNS = {
    "posed": ("posed %", 0),
    "wrong": ("wrong %", 0),
    "auc5": ("AUC@5", 1),
    "auc30": ("AUC@30", 1),
    "paper_auc30": ("paper's", 1),
    "absrel": ("AbsRel", 3),
    "delta1": ("d1 %", 1),
    "coverage": ("covered %", 0),
    "fscore": ("F", 1),
    "psnr": ("PSNR", 2),
    "psnr_gain": ("gain", 2),
    "ssim": ("SSIM", 3),
}


def add(kinds: Any) -> None:
    parser = options.command(kinds, "views", "score reconstruction on known scenes", _EXAMPLES)
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("truth", type=Path, help="a scene with known cameras, or a folder of them")
    add("--result", type=Path, metavar="DIR", help="score this folder in place of a new run")
    add("--levels", nargs="+", choices=_LEVELS, default=_LEVELS[:3], help="(default: all but hard)")
    add("--views", type=options.positive, metavar="N", help="use the first N of each scene")
    options.add_photo_model(parser)


def run(arguments: argparse.Namespace) -> int:
    require_photos()
    from planish.core.threads import thread_count
    from planish.photos.evaluation.benchmark import scenes_in, trial
    from planish.photos.evaluation.scoring import Estimate, mean, score
    from planish.photos.inference import load_inference

    scenes, results = scenes_in(arguments.truth, arguments.views), {}
    if arguments.result:
        if scenes[1:]:
            raise InputError(
                f"--result is scored against one scene, and {arguments.truth} has several"
            )
        results["result"] = {
            scenes[0].folder.name: score(Estimate.read(arguments.result), scenes[0])
        }
    else:
        inference = load_inference(**options.photo_model(arguments))
        with closing(Progress(arguments, " scenes")) as progress:
            for level in arguments.levels:
                own = results.setdefault(level, {})
                for scene in scenes:
                    progress(level, len(own), len(scenes))
                    own[scene.folder.name] = trial(
                        scene, level, inference, thread_count(arguments.threads)
                    )
    means = {level: mean(list(own.values())) for level, own in results.items()}
    if arguments.json:
        show_json({level: {"mean": means[level], "scenes": own} for level, own in results.items()})
        return 0
    rows = [["", *(heading for heading, _ in _COLUMNS.values())]]
    for level, own in results.items():
        for name, scores in ({**own, "mean": means[level]} if scenes[1:] else own).items():
            cells = (f"{scores[k]:.{n}f}" if k in scores else "-" for k, (_, n) in _COLUMNS.items())
            rows.append([f"{level}: {name}", *cells])
    show_table(rows)
    return 0
