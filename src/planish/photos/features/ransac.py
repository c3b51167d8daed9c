"""PoseLib's LO-RANSAC estimators. It is imported on first use, as not every platform has it."""

from types import ModuleType

from planish.core.errors import require


def poselib() -> ModuleType:
    return require("poselib", "photos", "Matching photos")


def ransac_options(**thresholds: float) -> dict[str, float]:
    """With the inlier `thresholds` of an estimator, in pixels."""
    return {"min_iterations": 100, "max_iterations": 3000, "success_prob": 0.999, **thresholds}
