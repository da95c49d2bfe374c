import itertools
import math

import nibabel as nib
import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine, from_matvec
from scipy import stats
from scipy.spatial.transform import Rotation

from tests.data.builders import blob, preprocessing_blueprints, simulated
from tests.inference.models import echo_model, random_model, translator
from ugac_med import ScanError, Translator, UserError
from ugac_med.compute.hardware import Hardware
from ugac_med.inferers.runner import with_context
from ugac_med.store.model_file import Model, locate

KINDS = ("translation", "scale", "shape", "uncertainty")
AXIS_ORDERS = [
    np.column_stack([axes, flips])
    for axes in itertools.permutations(range(3))
    for flips in itertools.product((1, -1), repeat=3)
]
GRIDS = {
    "the model's own": ((0, 0, 0), (0.9375, 0.9375, 1.2)),
    "fine and thick": ((12, -7, 20), (0.45, 0.6, 5.0)),
    "coarse": ((0, 0, 180), (2.0, 1.7, 1.0)),
    "sagittal": ((5, 95, 80), (1.0, 1.1, 1.6)),
    "halfway between two axes": ((45, 0, 0), (1.3, 1.1, 1.2)),
    "doubly oblique": ((40, 38, 47), (1.3, 1.1, 1.2)),
}
each_precision = pytest.mark.parametrize("precision", ["float32", "bfloat16"])


def affine_of(degrees, spacing):
    rotation = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return from_matvec(rotation * spacing, (-31.5, 17.25, 4.0))


def head():
    """Oblique, anisotropic and of odd size."""
    voxels = simulated(0, "t1").voxels[1::2, 2::2, 6:11][:47]
    return nib.Nifti1Image(voxels, affine_of((10, -6, 15), (1.1, 0.8, 4.0)))


def difference(image, reference):
    ours, theirs = (nib.as_closest_canonical(one).get_fdata() for one in (image, reference))
    return np.abs(ours - theirs).mean() / np.abs(theirs).mean()


@pytest.mark.parametrize("grid", GRIDS)
def test_anatomy_stays_in_its_voxels(grid):
    indices = np.indices((45, 39, 33))
    distance = np.linalg.norm(indices.T - (19, 23, 14), axis=-1).T
    voxels = np.exp(-(distance**2) / 60).astype(np.float32)
    window = preprocessing_blueprints(method="window", window=[0, 1])
    model = echo_model(preprocessing=[window, window])
    result = translator(model).translate(nib.Nifti1Image(voxels, affine_of(*GRIDS[grid])))
    output = result.translation.get_fdata()
    np.testing.assert_allclose(output, voxels, atol=0.05)
    centres = [(indices * v).sum(axis=(1, 2, 3)) / v.sum() for v in (output, voxels)]
    np.testing.assert_allclose(*centres, atol=0.02)


@pytest.mark.parametrize("image_type", [nib.Nifti1Image, nib.Nifti2Image])
def test_outputs_have_the_geometry_of_the_input(image_type):
    affine = np.diag([1e-3, 1e-3, 1e-3, 1]) @ head().affine
    image = image_type(head().get_fdata().astype(np.int16)[..., None], affine)
    image.set_qform(affine, code="scanner")
    image.set_sform(affine, code="mni")
    image.header.set_xyzt_units("meter")
    result = translator(random_model()).translate(image)
    for output in (getattr(result, kind) for kind in KINDS):
        assert (output.shape, output.get_data_dtype()) == (image.shape, np.float32)
        np.testing.assert_equal(output.get_qform(coded=True), image.get_qform(coded=True))
        np.testing.assert_equal(output.get_sform(coded=True), image.get_sform(coded=True))
        assert output.header.get_xyzt_units()[0] == "meter"


@each_precision
def test_all_48_axis_orders_give_the_same_outputs(precision):
    model, image = translator(random_model(), precision=precision), head()
    reference = model.translate(image)
    for order in AXIS_ORDERS:
        result = model.translate(image.as_reoriented(order))
        for kind in KINDS:
            assert difference(getattr(result, kind), getattr(reference, kind)) < 0.005, order


def test_the_random_model_would_show_a_mirrored_axis():
    model, image = translator(random_model()), head()
    mirrored = model.translate(nib.Nifti1Image(image.dataobj[::-1], image.affine)).translation
    mirrored_back = nib.Nifti1Image(mirrored.dataobj[::-1], image.affine)
    assert difference(mirrored_back, model.translate(image).translation) > 0.02


@each_precision
@pytest.mark.parametrize("gain", [1e4, 1e-6])
def test_brightness_does_not_matter(precision, gain):
    model, image = translator(random_model(), precision=precision), head()
    reference = model.translate(image)
    result = model.translate(nib.Nifti1Image(image.dataobj * gain, image.affine))
    for kind in KINDS:
        assert difference(getattr(result, kind), getattr(reference, kind)) < 0.005


@each_precision
def test_sigma_agrees_with_a_positive_scale_and_shape_in_every_voxel(precision):
    result = translator(random_model(), precision=precision).translate(head())
    scale, shape = result.scale.get_fdata(), result.shape.get_fdata()
    assert min(scale.min(), shape.min()) > 0
    assert np.ptp(shape) > 0.1
    expected = stats.gennorm(shape, scale=scale).std()
    np.testing.assert_allclose(result.uncertainty.get_fdata(), expected, rtol=1e-4)


def test_a_window_gives_outputs_in_the_units_and_range_of_the_target():
    windows = [preprocessing_blueprints(method="window", window=w) for w in ([0, 600], [-50, 150])]
    model = translator(echo_model(gain=2.0, preprocessing=windows))
    voxels = blob()
    result = model.translate(nib.Nifti1Image(voxels, affine_of(*GRIDS["the model's own"])))
    expected = np.minimum(-50 + 2 * voxels / 3, 150)
    np.testing.assert_allclose(result.translation.get_fdata(), expected, atol=1e-3)
    np.testing.assert_allclose(result.scale.get_fdata(), 1 + voxels / 3, rtol=1e-5)
    assert "-50 to 150" in model.provenance["units"]


def test_each_direction_has_its_own_generator():
    model = random_model()
    swapped = random_model(weights=list(model.weights.values())[::-1])
    backward = translator(model, "t2_to_t1").translate(head()).translation
    assert difference(translator(swapped).translate(head()).translation, backward) == 0
    assert difference(translator(model).translate(head()).translation, backward) > 0.02


def test_an_unknown_direction_names_the_known_ones():
    with pytest.raises(UserError, match=r"t1_to_t2\. Use mr_to_ct or ct_to_mr"):
        translator(echo_model(domains=["mr", "ct"]))


def test_a_model_without_uncertainty_says_so():
    result = translator(echo_model(uncertainty=False)).translate(head())
    assert list(result.volumes) == ["translation"]
    assert (result.scale, result.shape, result.uncertainty) == (None, None, None)
    assert any("without uncertainty" in warning for warning in result.warnings)


@pytest.mark.parametrize("is_simulated", [False, True])
def test_a_simulated_model_cannot_pass_for_a_real_one(is_simulated):
    model = translator(echo_model(simulated=is_simulated))
    result = model.translate(head())
    assert any("simulated" in warning for warning in result.warnings) == is_simulated
    assert result.trust == ("review" if is_simulated else "ok")
    assert model.provenance["model"]["simulated"] == is_simulated


def test_a_nan_voxel_gives_a_warning_and_finite_outputs():
    voxels = head().get_fdata()
    voxels[20, 20, 2] = np.nan
    result = translator(random_model()).translate(nib.Nifti1Image(voxels, head().affine))
    assert all(np.isfinite(result.volumes[kind].voxels).all() for kind in KINDS)
    assert any("NaN" in warning for warning in result.warnings)


def test_values_that_are_not_finite_are_never_returned():
    with pytest.raises(ScanError, match="not finite"):
        translator(echo_model(gain=math.inf)).translate(head())


def test_each_slice_comes_with_its_neighbours_and_the_ends_repeat():
    network = torch.nn.Identity()
    network.neighbours = 1
    slices = torch.arange(4.0)[None, :, None, None]
    stacks = with_context(slices, network, 5.0)[..., 0, 0].T
    assert stacks.tolist() == [[0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 3]]
    picked = with_context(slices, network, 5.0, torch.tensor([3, 1]))[..., 0, 0].T
    assert picked.tolist() == [[2, 3, 3], [0, 1, 2]]


@pytest.mark.parametrize(
    ("thickness", "steps"), [(1, [-9, -3, 0, 3, 9]), (3, [-3, -1, 0, 1, 3]), (7, [-1, 0, 0, 0, 1])]
)
def test_context_lies_at_a_distance_in_millimetres(thickness, steps):
    network = torch.nn.Identity()
    network.context_mm = [3, 9]
    inputs = torch.arange(-20.0, 21).view(1, -1, 1, 1) + torch.tensor([0, 100]).view(2, 1, 1, 1)
    planes = with_context(inputs, network, thickness)[:, 20].flatten().tolist()
    assert planes == steps + [100 + step for step in steps]


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(("count", "millimetres"), [(3, 0.1), (4, 1.0), (8, 1.2)])
def test_a_thin_stack_of_any_orientation_is_translated(axis, count, millimetres):
    voxels = simulated(0, "t1").voxels
    voxels = voxels.take(voxels.shape[axis] // 2 + np.arange(count), axis)
    spacing = np.where(np.arange(4) == axis, millimetres, 1.0)
    result = Translator.load().translate(nib.Nifti1Image(voxels, np.diag(spacing)))
    for volume in result.volumes.values():
        assert volume.voxels.shape == voxels.shape
        assert np.isfinite(volume.voxels).all()


@pytest.mark.parametrize("spacing", [1.0, 3.0])
@pytest.mark.parametrize("grid", ["fine and thick", "sagittal"])
def test_with_a_spacing_the_anatomy_stays_in_its_place_in_cubes(grid, spacing):
    def ball(shape, affine):
        places = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
        return np.exp(-((places - centre) ** 2).sum(axis=-1) / 200).astype(np.float32)

    shape, affine = (60, 50, 20), affine_of(*GRIDS[grid])
    centre = apply_affine(affine, (27, 26, 9))
    window = preprocessing_blueprints(method="window", window=[0, 1])
    model = echo_model(preprocessing=[window, window])
    cubic = Translator(model, "t1_to_t2", Hardware.choose("cpu", "float32"), spacing=spacing)
    result = cubic.translate(nib.Nifti1Image(ball(shape, affine), affine))
    image = result.translation
    np.testing.assert_allclose(image.header.get_zooms(), spacing, rtol=1e-5)
    errors = image.get_fdata() - ball(image.shape, image.affine)
    assert np.abs(errors[1:-1, 1:-1, 1:-1]).max() < 0.03  # the rim has nothing beyond it
    assert result.scale.shape == image.shape
    assert result.scale.get_fdata().min() > 0
    assert cubic.provenance["settings"]["spacing"] == spacing


@pytest.mark.parametrize("spacing", [0, -1, math.nan, 1000])
def test_a_spacing_that_is_no_voxel_size_is_refused(spacing):
    with pytest.raises(UserError, match="--spacing"):
        Translator(echo_model(), "t1_to_t2", Hardware.choose("cpu"), spacing=spacing)


@pytest.mark.parametrize(
    ("available", "target", "direction"),
    [
        (["t2", "ct", "t1", "t2"], "flair", "t2+t1_to_flair"),
        (["t1", "t2"], "t1", "t2_to_t1"),
        (["t1"], "t1", "None"),
        (["t1"], "ct", "None"),
    ],
)
def test_a_model_reads_as_much_of_an_exam_as_it_can_best_first(available, target, direction):
    assert str(Model.load(locate("shipped-2")).direction_for(available, target)) == direction
