"""External waveform data packets, in a file of the LAS file's name with the extension .wdp."""

import filecmp
import shutil
from pathlib import Path

from planish.core.files import replacing
from planish.io.las.container import LasOrigin
from planish.io.output import Output


def copy_waveforms(output: Output, origin: LasOrigin) -> None:
    """Copy them to the output's side, but never over other waveforms."""
    source, target = _beside(origin.path), output.target.with_suffix(".wdp")
    if source is None:
        output.notes.append(
            f"its waveforms belong in {target.name}, and the input has none to copy"
        )
    elif not target.exists():
        with replacing(target) as partial:
            shutil.copyfile(source, partial)
        output.notes.append(f"the waveforms are copied to {target.name}")
    elif not (target.samefile(source) or filecmp.cmp(source, target, shallow=False)):
        output.losses.append(f"the waveforms, since {target.name} holds others: copy {source.name}")


def _beside(path: Path | None) -> Path | None:
    names = (path.with_suffix(suffix) for suffix in (".wdp", ".WDP")) if path else ()
    return next(filter(Path.is_file, names), None)
