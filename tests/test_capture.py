"""Recognising the sensor, and doing no harm with what is then known."""

from dataclasses import replace

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import planish
from planish import Cloud
from planish.geometry.mesh import Mesh
from planish.io.frame import Frame
from planish.points.capture.identification import capture_of
from planish.points.denoiser import GraphModel
from planish.points.evaluation.measures import OnMesh
from planish.points.model.estimate import Held
from planish.points.tiling import cloud as tiled
from planish.simulation import solids, tripod
from planish.simulation.scanner import directions
from planish.simulation.variates import blurred

from conftest import shared, wavy

MODELS = ["default", "fast", "best"]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def sensor_of(cloud):
    return capture_of(cloud if isinstance(cloud, Cloud) else Cloud(cloud), Frame()).sensor.option


def terrain(xy):
    return 2 * np.sin(xy[:, 0] / 15) * np.cos(xy[:, 1] / 20)


def survey(count=8000, seed=0):
    """Ground in class 2, half of it under shrubs and trees in class 1. The noise is 4 cm."""
    rng = np.random.default_rng(seed)
    xy = rng.random((count, 2)) * 60
    plants = (xy[:, 0] > 30) & (rng.random(count) < 0.6)
    above = plants * (0.3 + rng.exponential(np.where(xy[:, 1] > 30, 6, 0.7)))
    z = terrain(xy) + above + rng.normal(0, 0.04, count)
    return Cloud(np.column_stack([xy, z]), {"classification": np.where(plants, 1, 2)})


def depth_frame(depth_of, seed=0, step=0.003):
    """A Kinect's 90 x 120 pixels, whose inverse depth is noisy and quantised. Also the truth."""
    v, u = (np.indices((90, 120)).reshape(2, -1) - [[45], [60]]) / 525
    rays, depth = np.column_stack([u, v, np.ones(len(u))]), depth_of(u, v)
    inverse = np.random.default_rng(seed).normal(1 / depth, 0.0006)
    return rays / (np.round(inverse / step) * step)[:, None], rays * depth[:, None]


def sweep(seed=0):
    """32 lasers in a round yard whose wall is 8 to 20 m away, and which of the returns are snow."""
    rng = np.random.default_rng(seed)
    azimuth, elevation = np.meshgrid(np.arange(0, 6.28, 0.01), np.linspace(-0.3, 0.15, 32))
    rays = directions(azimuth, elevation)
    wall = (14 + 6 * np.sin(2 * azimuth.ravel())) / np.hypot(*rays[:, :2].T)
    ranges = np.minimum(wall, 1.8 / np.maximum(-rays[:, 2], 1e-3))
    snow = rng.random(len(rays)) < 0.04
    ranges = np.where(snow, rng.uniform(2, 5, len(rays)), rng.normal(ranges, 0.01))
    return rays * ranges[:, None], snow


def bumpy_ball():
    """A mesh of which no two faces are coplanar, without the poles' slivers."""
    azimuth, elevation = np.meshgrid(np.linspace(0, 4, 70), np.linspace(-0.9, 0.9, 36))
    azimuth += np.random.default_rng(0).normal(0, 0.008, azimuth.shape)
    radius = 1 + 0.1 * np.sin(3 * azimuth) * np.cos(4 * elevation)
    return solids.sheet(directions(azimuth, elevation).reshape(36, 70, 3) * radius[..., None])


@pytest.mark.parametrize(
    ("name", "sensor"),
    [
        ("scans/airborne_autzen_trim.laz", "airborne"),
        ("scans/airborne_mixed_conifer.laz", "airborne"),
        ("real/airborne_topography.laz", "airborne"),
        ("scans/kinect_milk_carton.pcd", "depth-camera"),
        ("scans/stereo_table_scene_mug.pcd", "depth-camera"),
        ("real/kinect_pyramid.ply", "depth-camera"),
        ("real/snow_042223.bin", "spinning"),
        ("scans/restricted/automotive_kitti_000000.bin", "spinning"),
        ("scans/terrestrial_pump.e57", "scanner"),
        ("scans/terrestrial_pine.laz", "unknown"),
        ("scans/photogrammetry_pond.ply", "unknown"),
        ("scans/restricted/mobile_rue_madame_28.xyz", "unknown"),
        ("real/bunny_000.ply", "unknown"),
        ("failing/brick_joints.xyz", "unknown"),
    ],
)
def test_a_real_sensor_is_recognised_from_the_coordinates_alone(name, sensor):
    assert sensor_of(planish.read(shared(name)).xyz) == sensor


def test_only_the_true_station_is_believed():
    clean, rays = tripod.scan()
    scan = clean + rays * np.random.default_rng(0).normal(0, 0.005, (len(clean), 1))
    assert (sensor_of(scan - (0, 0, 1.6)), sensor_of(scan)) == ("scanner", "unknown")
    assert (sensor_of(sweep()[0]), sensor_of(sweep()[0] + 7)) == ("spinning", "unknown")


@given(st.integers(0, 2**32))
def test_a_plain_surface_or_a_raster_is_taken_for_no_sensor(seed):
    rng = np.random.default_rng(seed)
    xy = np.indices((60, 60)).reshape(2, -1).T if seed % 2 else 60 * rng.random((3600, 2))
    z = rng.normal(terrain(xy), 10 ** rng.uniform(-2, 0.3))
    shift = rng.normal(size=3) * 10 ** rng.uniform(0, 4, 3)
    points = np.column_stack([xy, z]) + shift
    # From straight above or below, a raster with errors in z is what a scanner would give.
    overhead = np.hypot(*points.mean(0)[:2]) < 0.3 * abs(shift[2])
    assert sensor_of(points) in ("unknown", "scanner")[: 1 + overhead]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("classified", [True, False])
def test_a_survey_keeps_its_ground_and_its_trees(model, classified):
    cloud = survey()
    ground = cloud.fields["classification"] == 2
    result = planish.denoise(cloud if classified else Cloud(cloud.xyz), model).xyz
    rise = result[:, 2] - cloud.xyz[:, 2]
    assert np.array_equal(result[:, :2], cloud.xyz[:, :2])
    assert abs(rise[ground].mean()) < (0.005 if classified else 0.02) and np.abs(rise).max() < 0.2
    open_ground = cloud.xyz[:, 0] < 28
    assert rms((result[:, 2] - terrain(result))[open_ground]) < 0.55 * 0.04


def test_classes_in_tiles_give_the_untiled_result(monkeypatch):
    cloud = survey(24_000)
    whole = planish.denoise(cloud, "fast").xyz
    monkeypatch.setattr(tiled, "_CHUNK", 7000)
    monkeypatch.setattr(GraphModel, "whole", 12_000)
    monkeypatch.setattr(GraphModel, "tile", 12_000)
    assert planish.denoise(cloud, "fast").xyz == pytest.approx(whole, abs=1e-3)


def test_the_summary_tells_what_was_assumed_and_how_each_class_moved(cli, tmp_path):
    cloud = survey()
    codes = cloud.fields["classification"]
    codes[(codes == 1) & (cloud.xyz[:, 1] > 30)] = 5
    planish.write(tmp_path / "a.las", cloud)
    words = "denoise", tmp_path / "a.las", "-o", tmp_path / "b.las", "--outliers", "mark"
    _, (summary,), _ = cli(*words)
    before, after = (laspy.read(tmp_path / name) for name in ("a.las", "b.las"))
    assert summary["sensor"] == "airborne" and "classified ground" in summary["sensor_evidence"]
    assert summary["sensor_noise"] == pytest.approx(0.04, rel=0.3)
    assert summary["left_alone"]["vegetation"] == (codes == 5).sum()
    assert (np.array(after.classification)[codes == 2] == 2).all()
    for entry, code in zip(summary["classes"], (1, 2, 5), strict=True):
        rise = np.subtract(after.z, before.z)[codes == code]
        assert (entry["code"], entry["points"]) == (code, len(rise))
        assert (entry["mean_dz"], entry["rms_dz"]) == pytest.approx((rise.mean(), rms(rise)))
    assert cli(*words, "--sensor", "unknown")[1][0]["sensor_noise"] is None


def test_withheld_points_and_noise_stay_and_are_no_neighbours():
    cloud = survey(2000)
    alone = planish.denoise(cloud).xyz
    twin = replace(cloud, xyz=np.vstack([cloud.xyz, cloud.xyz + 0.1]))
    withheld = np.arange(4000) >= 3000
    codes = np.concatenate([cloud.fields["classification"], [7, 18] * 500, [2] * 1000])
    twin.fields = {"classification": codes, "withheld": withheld}
    assert np.array_equal(planish.denoise(twin).xyz, np.vstack([alone, twin.xyz[2000:]]))


def test_a_return_that_its_pulse_went_past_stays_unless_it_is_classified():
    cloud = survey(3000)
    early = np.arange(3000) % 3 == 0
    cloud.fields |= {"return_number": np.ones(3000, int), "number_of_returns": 1 + early}
    stays = planish.estimate(cloud, "fast")["held"] == Held.VEGETATION
    assert np.array_equal(stays, early & (cloud.fields["classification"] == 1))


def test_vegetation_goes_through_the_network_only_for_what_is_asked_of_it(tmp_path, monkeypatch):
    seen, estimate = [], GraphModel.estimate
    monkeypatch.setattr(
        GraphModel, "estimate", lambda *given: seen.append(len(given[1])) or estimate(*given)
    )
    planish.write(tmp_path / "a.laz", Cloud(wavy(900), {"classification": np.tile([2, 5, 5], 300)}))
    plain = planish.denoise_file(tmp_path / "a.laz", tmp_path / "b.laz")
    assert seen == [300]
    full = planish.denoise_file(tmp_path / "a.laz", tmp_path / "c.laz", add=["noise"])
    assert seen == [300, 300, 600] and plain.entries() == full.entries()
    assert (planish.read(tmp_path / "c.laz").fields["noise"] > 0).all()


def test_a_surface_rougher_than_the_stated_noise_is_smoothed_by_the_wiener_gain():
    free, bound = (planish.estimate(wavy(), noise=each) for each in (None, 0.0015))
    gains = np.linalg.norm(bound["move"], axis=1) / (np.linalg.norm(free["move"], axis=1) + 1e-30)
    assert np.median(gains) == pytest.approx((1.5 * 0.0015 / 0.004) ** 2, rel=0.3)


def test_high_noise_gets_its_own_class_where_las_has_one(cli, tmp_path):
    planish.write(tmp_path / "6.las", np.vstack([[[1.5, 1.5, 0.5], [1.2, 1.9, -0.4]], wavy()]))
    laspy.convert(laspy.read(tmp_path / "6.las"), point_format_id=1).write(tmp_path / "1.las")
    for name, expected in (("6.las", [18, 7]), ("1.las", [7, 7])):
        cli("denoise", tmp_path / name, "-o", tmp_path / f"out{name}", "--outliers", "mark")
        assert list(laspy.read(tmp_path / f"out{name}").classification[:2]) == expected


def test_a_stated_noise_bounds_every_move():
    points = wavy()
    loose, tight = (planish.denoise(points, noise=each) - points for each in (0.004, 0.0005))
    assert 0.008 < np.linalg.norm(loose, axis=1).max() <= 0.012 + 1e-12
    assert (planish.estimate(points, noise=0.0005)["held"] == Held.ROUGH).mean() > 0.9
    assert np.linalg.norm(tight, axis=1).max() <= 0.0015 + 1e-12


@pytest.mark.parametrize("model", MODELS)
def test_a_depth_cameras_terraces_go_and_its_points_keep_their_rays(model):
    noisy, truth = depth_frame(lambda u, v: 3 / (1 + 0.4 * u + 0.2 * v))
    result = planish.denoise(noisy, model)
    assert np.cross(result, noisy) == pytest.approx(0, abs=1e-6)
    assert rms(result[:, 2] - truth[:, 2]) < 0.35 * rms(noisy[:, 2] - truth[:, 2])


def test_errors_that_tens_of_pixels_share_are_taken_out_of_a_wall():
    _, truth = depth_frame(lambda u, v: 3 / (1 + 0.4 * u + 0.2 * v))
    rng = np.random.default_rng(0)
    shared_error = blurred(rng.normal(size=(90, 120)), (4, 4)).ravel()
    error = 0.001 * shared_error / shared_error.std() + rng.normal(0, 0.0005, len(truth))
    noisy = truth / (1 + truth[:, 2:] * error[:, None])
    assert rms(planish.denoise(noisy) - truth) < 0.72 * rms(noisy - truth)


def test_an_organised_frame_is_recognised_in_any_pose(tmp_path):
    noisy, _ = depth_frame(lambda u, v: 3 / (1 + 0.4 * u + 0.2 * v) - (u > 0.03))
    turn, shift = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0], [2, -1, 0.5]
    header = "FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nWIDTH 120\nHEIGHT 90\nDATA binary\n"
    (tmp_path / "a.pcd").write_bytes(header.encode() + (noisy @ turn + shift).tobytes())
    result = (planish.denoise(planish.read(tmp_path / "a.pcd"), "fast").xyz - shift) @ turn.T
    assert np.cross(result, noisy) == pytest.approx(0, abs=1e-6)
    assert rms(result - planish.denoise(noisy, "fast")) < 0.2 * rms(result - noisy)
    raster = np.column_stack([np.indices((90, 120)).reshape(2, -1).T, noisy[:, 2]])
    (tmp_path / "b.pcd").write_bytes(header.encode() + raster.tobytes())
    assert sensor_of(planish.read(tmp_path / "b.pcd")) == "unknown"


def test_a_depth_frames_normals_and_noise_are_those_in_space():
    noisy, truth = depth_frame(lambda u, v: 3 / (1 + 0.4 * u + 0.2 * v))
    normal = np.array([0.4, 0.2, 1]) / 1.2**0.5
    found = planish.estimate(noisy)
    assert np.median(np.abs(found["normal"] @ normal)) > 0.995
    assert np.median(found["noise"]) == pytest.approx(rms((noisy - truth) @ normal), rel=0.35)


@pytest.mark.parametrize("step", [0.05, 0.5])
def test_flying_pixels_are_found(step):
    v, u = np.indices((90, 120)).reshape(2, -1)
    outside = np.hypot(u - 60, v - 45) - 30
    flying = np.abs(outside) < 0.5
    share = np.where(flying, np.random.default_rng(0).uniform(0.15, 0.85, len(u)), outside > 0)
    found = (
        planish.estimate(depth_frame(lambda u, v: 1 + step * share, step=1e-6)[0])["stray"] > 0.5
    )
    assert found[flying].mean() > 0.85 and found[~flying].mean() < 0.002


def test_snow_is_found_and_the_far_wall_is_not():
    points, snow = sweep()
    found = planish.estimate(points)["stray"] > 0.5
    assert found[snow].mean() > 0.9 and found[~snow].mean() < 0.005


def test_real_snow_is_found():
    found = planish.estimate(planish.read(shared("real/snow_042230.bin")), "fast")["stray"] > 0.5
    snow = np.isin(np.arange(len(found)), np.load(shared("real/snow_042230_rows.npy")))
    assert (found & snow).sum() / (found | snow).sum() > 0.55


@pytest.mark.parametrize("model", MODELS)
def test_a_clean_mesh_stays_and_a_noisy_one_is_smoothed_without_folds(model):
    mesh = bumpy_ball()
    edge = np.median(mesh.edge_lengths)
    drift = planish.denoise(Cloud(mesh.vertices, faces=mesh.faces), model).xyz - mesh.vertices
    assert rms(np.linalg.norm(drift, axis=1)) < 0.05 * edge
    noisy = np.random.default_rng(0).normal(mesh.vertices, 0.2 * edge)
    result = planish.denoise(Cloud(noisy, faces=mesh.faces), model).xyz
    assert rms(OnMesh(result, mesh).distances()) < 0.6 * rms(OnMesh(noisy, mesh).distances())
    before, after = (
        (np.einsum("ij,ij->i", Mesh(xyz, mesh.faces).normals, mesh.normals) < 0).sum()
        for xyz in (noisy, result)
    )
    assert after < 0.5 * before


def test_a_modelled_mesh_is_left_exactly_as_it_is():
    mesh = solids.cylinder(1, 0.1)
    found = planish.estimate(Cloud(mesh.vertices + 1, faces=mesh.faces))
    assert not found["move"].any() and (found["held"] == Held.CLEAN_MESH).all()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("noise", [0, 0.05])
def test_tread_plate_is_not_erased(model, noise):
    def height(points):
        return 0.5 * np.sin(1.2 * points[:, 0]) * np.sin(1.2 * points[:, 1])

    xy = np.indices((50, 50)).reshape(2, -1).T
    plate = np.column_stack([xy, np.random.default_rng(0).normal(height(xy), noise)])
    result = planish.denoise(plate, model)
    assert rms(result[:, 2] - height(result)) < 0.05


@pytest.mark.parametrize("sensor", ["mesh", "depth-camera"])
def test_a_sensor_that_cannot_be_is_refused(sensor):
    with pytest.raises(planish.InputError, match=r"no (mesh|frame)"):
        planish.denoise(np.random.default_rng(0).normal(size=(500, 3)), sensor=sensor)
