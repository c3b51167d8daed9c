"""What `reconstruct` gives."""

import os
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from planish.core.files import as_path
from planish.core.notebook import table
from planish.core.progress import no_progress
from planish.core.threads import one_torch_thread, thread_count
from planish.geometry.cloud import Cloud
from planish.photos.arguments import check_count
from planish.photos.export.locking import locked
from planish.photos.export.writer import Extras, write_folder
from planish.photos.input.photo_set import Skip
from planish.photos.sfm.sparse import SparseModel
from planish.photos.view import View


@dataclass(eq=False)
class Reconstruction:
    views: list[View]  # one for each readable photo, posed or not
    cloud: Cloud
    sparse: SparseModel = field(repr=False)
    skips: list[Skip]
    warnings: list[str]  # each a reason to doubt the result
    renewed: list[str] = field(default_factory=list)  # extras made because the folder had them

    @property
    def skipped(self) -> list[str]:
        """A sentence for each file that was left out."""
        return [skip.sentence for skip in self.skips]

    @property
    def posed(self) -> list[View]:
        return [view for view in self.views if view.camera]

    @property
    def error(self) -> float:
        """The mean reprojection error, in the photos' pixels."""
        return float(
            np.average([v.error for v in self.posed], weights=[v.points for v in self.posed])
        )

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        undistort: bool = False,
        glb: bool = False,
        mesh: bool = False,
        threads: int | None = None,
    ) -> None:
        """Write the result, or replace an earlier one. Other files in `folder` stay."""
        check_count(threads, "threads", 1)
        path, asked = as_path(folder, "the folder"), Extras(undistort, glb, mesh)
        with locked(path), one_torch_thread():
            self.renewed = write_folder(
                path,
                self.views,
                self.sparse,
                self.cloud,
                asked,
                thread_count(threads),
                partial(no_progress, "writing"),
            )

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "photos": len(self.views),
            "posed": len(self.posed),
            "points": len(self.cloud),
            "tracks": len(self.sparse.points),
            "error": self.error,
            "views": [view.summary() for view in self.views],
            "skipped": self.skipped,
            "warnings": self.warnings,
            "renewed": self.renewed,
        }

    def figures(self) -> list[tuple[str, str]]:
        """The headline figures, as labelled phrases."""
        error = f"a mean reprojection error of {self.error:.2f} pixels"
        return [
            ("cameras", f"{len(self.posed)} of {len(self.views)} photos"),
            ("tracks", f"{len(self.sparse.points):,}, with {error}"),
            ("cloud", f"{len(self.cloud):,} points, at an arbitrary scale"),
        ]

    def troubles(self) -> list[tuple[str, str]]:
        """Unposed photos, skipped files and warnings, as labelled sentences."""
        return [
            *(("no camera", f"{v.source}: {v.problem}") for v in self.views if not v.camera),
            *(("skipped", sentence) for sentence in self.skipped),
            *(("warning", sentence) for sentence in self.warnings),
        ]

    def table(self) -> list[list[str]]:
        """A row for each view, under a row of headings."""
        rows = [["view", "PSF length px", "PSF sigma px", "pose", "observations", "error px"]]
        for view in self.views:
            pose = [f"{view.points:,}", f"{view.error:.2f}"] if view.camera else ["-", "-"]
            blur = [f"{view.blur.length:.1f}", f"{view.blur.softness:.1f}"]
            rows.append([view.name, *blur, view.grade, *pose])
        return rows

    def __repr__(self) -> str:
        posed = f"{len(self.posed)} of {len(self.views)} views posed"
        return f"Reconstruction({posed}, {len(self.cloud):,} points)"

    def _repr_html_(self) -> str:
        return table(repr(self), *self.table())
