"""The published backbones, and fetching them from the Hugging Face hub."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from planish.core.errors import ModelError, system_errors

WEIGHTS = "model.safetensors"
DEFAULT = "dinov2-small"


@dataclass(frozen=True)
class Published:
    repository: str
    revision: str | None = None  # a commit; None is the main branch
    sha256: str | None = None  # of the weights' file at that commit

    def fetch(self) -> Path:
        """The weights in the hub's cache. A damaged copy is removed, and fetched again."""
        import huggingface_hub as hub

        with system_errors(ModelError):
            cached = hub.try_to_load_from_cache(self.repository, WEIGHTS, revision=self.revision)
            if isinstance(cached, str) and self._kept_if_intact(Path(cached)):
                return Path(cached)
            try:
                path = Path(hub.hf_hub_download(self.repository, WEIGHTS, revision=self.revision))
            except Exception as error:  # each of the hub's transports has errors of its own
                raise self._failure(str(error).partition("\n")[0]) from error
            if not self._kept_if_intact(path):
                raise self._failure("the download is damaged")
            return path

    def _kept_if_intact(self, path: Path) -> bool:
        blob = path.resolve()  # where there are symlinks, the cache names it by its SHA-256
        expected = self.sha256 or (blob.name if re.fullmatch("[0-9a-f]{64}", blob.name) else None)
        with blob.open("rb") as file:
            intact = not expected or hashlib.file_digest(file, "sha256").hexdigest() == expected
        if not intact:
            for each in (blob, path):
                each.unlink(missing_ok=True)
        return intact

    def _failure(self, reason: str) -> ModelError:
        return ModelError(
            f"cannot fetch {self.repository} from the Hugging Face hub ({reason}). Try again, or "
            f"put its {WEIGHTS} in a folder and give that as the backbone"
        )


PUBLISHED = {
    DEFAULT: Published(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "da3-small": Published("depth-anything/DA3-SMALL"),
    "da3-base": Published("depth-anything/DA3-BASE"),
    "da3-large": Published("depth-anything/DA3-LARGE-1.1"),
    "da3-giant": Published("depth-anything/DA3-GIANT-1.1"),
}
