"""abs_error, significant_bits and fill_value."""

import subprocess

import h5py
import numpy as np
import pytest

import hcompress

FIELD = 280 + np.random.default_rng(2).normal(size=(150, 130)).cumsum(axis=0).cumsum(axis=1) / 30
FLOATS = ["<f2", "<f4", "<f8", ">f2", ">f4", ">f8"]


def through(array, **options):
    return hcompress.decompress(hcompress.compress(array, **options))


def error(returned, array):
    return np.abs(returned.astype(np.longdouble) - array.astype(np.longdouble))


def any_bits(dtype):
    """Every magnitude, denormals, NaN payloads and infinities among them."""
    info = np.finfo(dtype)
    bits = np.frombuffer(np.random.default_rng(3).bytes(40000 * info.bits // 8), dtype)
    edges = [0, np.inf, info.max, info.tiny, info.smallest_subnormal, *np.arange(0, 50, 0.25)]
    return np.concatenate([bits, edges, np.negative(edges), FIELD[0]], dtype=dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("bits", [None, 1, 7, 23, 52])
@pytest.mark.parametrize("bound", [None, 5e-324, 1e-38, 1e-7, 0.01, 0.25, 0.75, 3000, 1e38, 1.7e308])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_bounds_hold_for_any_bits_and_a_second_pass_changes_nothing(dtype, bits, bound):
    array = any_bits(dtype)
    returned = through(array, abs_error=bound, significant_bits=bits)
    finite = np.isfinite(array)
    assert returned[~finite].tobytes() == array[~finite].tobytes()
    errors = error(returned[finite], array[finite])
    assert bound is None or errors.max() <= bound
    assert bits is None or np.all(errors <= np.abs(array[finite].astype(np.longdouble)) / 2 ** (bits + 1))
    assert bound or bits or returned.tobytes() == array.tobytes()
    assert through(returned, abs_error=bound, significant_bits=bits).tobytes() == returned.tobytes()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "options", [{"abs_error": 2}, {"significant_bits": 6}, {"abs_error": 2, "significant_bits": 6}]
)
@pytest.mark.parametrize("priority", ["fast", "balanced", "archive"])
def test_a_bound_is_spent(dtype, options, priority):
    array = FIELD.astype(dtype)
    stored = hcompress.compress(array, priority, **options)
    assert 1.9 < error(hcompress.decompress(stored), array).max() <= 2
    assert len(stored) < len(hcompress.compress(array, priority)) / 1.5


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("options", [{"abs_error": 0.5}, {"significant_bits": 5}])
def test_no_value_leaves_or_becomes_a_fill_value(dtype, options):
    array = FIELD.astype(dtype)
    array[3:40, 7:90], array[50, 50] = -999.9, 1e-3
    returned = through(array, fill_value=[-999.9, 280, 0], **options)
    assert np.mean(returned != array) > 0.1
    for fill in np.array([-999.9, 280, 0], dtype):
        assert np.array_equal(returned == fill, array == fill)


def size_of(array, **options):
    stored = hcompress.compress(array, **options)
    assert error(hcompress.decompress(stored), array).max() <= options["abs_error"]
    return len(stored)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(40001,), (201, 190), (3, 37, 35, 33)])
def test_a_well_resolved_field_takes_half_of_what_its_residuals_do(dtype, shape):
    wave = np.sin(np.tensordot(np.linspace(2, 3, len(shape)) / max(shape), np.indices(shape), 1) * 2)
    array = wave.astype(dtype) * (3000 if len(shape) == 1 else 100)
    assert size_of(array, abs_error=1) < size_of(array, abs_error=1, transform="step", codec="ans") / 2


def test_a_rough_field_gains_from_its_context_with_or_without_gaps():
    for share, array in ((0.85, FIELD), (0.95, np.where(np.median(FIELD) > FIELD, -1e30, FIELD))):
        assert size_of(array, abs_error=0.3) < share * size_of(array, abs_error=0.3, transform="step", codec="ans")


def test_a_bound_finer_than_the_datas_own_steps_costs_little():
    array = FIELD.round(1)
    assert size_of(array, abs_error=1e-4) < 1.2 * len(hcompress.compress(array))


def test_only_floats_change_and_a_complex_number_is_one_value():
    rows = np.zeros(FIELD.size, [("id", "i8"), ("x", ">f4"), ("name", "S3"), ("z", "c16"), ("row", "f4", 20)])
    rows["id"], rows["name"], rows["x"] = np.arange(FIELD.size), "abc", FIELD.ravel()
    rows["z"], rows["row"] = (FIELD + 1j * FIELD[::-1]).ravel(), FIELD.reshape(-1, 1) + np.arange(20)
    returned = through(rows, abs_error=3)
    assert np.array_equal(returned[["id", "name"]], rows[["id", "name"]])
    for name in ("x", "z", "row"):
        assert 2 < np.abs(returned[name] - rows[name]).max() <= 3
    for dtype in ("i2", "u8", "g"):
        assert np.array_equal(through(FIELD.astype(dtype), abs_error=3, significant_bits=2), FIELD.astype(dtype))


@pytest.mark.parametrize(
    "options",
    [
        *({"abs_error": bad} for bad in (0, -1, np.nan, np.inf, "small", True, [1, 2])),
        *({"significant_bits": bad} for bad in (0, -3, 53, 2.5, True)),
        *({"fill_value": bad} for bad in ("none", [1, 2, 3, 4])),
    ],
)
def test_a_bad_hint_is_a_value_error(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        hcompress.Filter(**options)


def test_the_file_records_every_option_even_after_rechunking(tmp_path):
    options = {
        "priority": "archive",
        "weights": {"compress": 0.5, "decompress": 0, "ratio": 1},
        "bandwidth": 1e6,
        "codec": "zstd",
        "transform": "step",
        "abs_error": 0.1,
        "significant_bits": 9,
        "fill_value": [-999.9, float(np.float32(1e20))],
    }
    with h5py.File(tmp_path / "a.h5", "w") as file:
        given = hcompress.Filter(**{**options, "fill_value": [-999.9, np.float32(1e20), np.nan]})
        file.create_dataset("x", data=FIELD, fillvalue=7.7, **given)
        assert hcompress.options_of(file.create_dataset("plain", data=FIELD, compression="gzip")) is None
    subprocess.run(["h5repack", "-l", "x:CHUNK=50x70", tmp_path / "a.h5", tmp_path / "b.h5"], check=True)
    with h5py.File(tmp_path / "a.h5") as old, h5py.File(tmp_path / "b.h5") as new:
        assert new["x"].chunks == (50, 70)
        assert hcompress.options_of(old["x"]) == hcompress.options_of(new["x"]) == options
        assert np.array_equal(old["x"], new["x"]) and 0.05 < error(new["x"][...], FIELD).max() <= 0.1


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
def test_rewriting_a_chunk_row_by_row_adds_no_error_and_keeps_the_datasets_fill(tmp_path, dtype):
    array, fill = FIELD[:40].astype(dtype), np.array(-999.6, dtype)
    with h5py.File(tmp_path / "a.h5", "w", rdcc_nbytes=0) as file:
        options = hcompress.Filter(abs_error=1.3)
        dataset = file.create_dataset("x", FIELD.shape, dtype, chunks=FIELD.shape, fillvalue=fill, **options)
        for index, row in enumerate(array):
            dataset[index] = row
        at_once = through(array, abs_error=1.3)
        assert np.array_equal(dataset[:40], at_once) and not np.array_equal(dataset[:40], array)
        assert np.all(dataset[40:] == fill)


@pytest.mark.parametrize("first", ["set_fletcher32", "set_shuffle"])
def test_a_bound_is_refused_after_another_filter(tmp_path, first):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk(FIELD.shape)
    getattr(properties, first)()
    properties.set_filter(hcompress.FILTER_ID, 0, hcompress.Filter(abs_error=1).filter_options)
    with h5py.File(tmp_path / "a.h5", "w") as file, pytest.raises(ValueError, match="first filter"):
        file.create_dataset("x", data=FIELD, dcpl=properties)


def test_floats_that_are_not_ieee_stay_exact(tmp_path):
    bfloat16 = h5py.h5t.IEEE_F32LE.copy()
    bfloat16.set_fields(15, 7, 8, 0, 7)
    bfloat16.set_precision(16)
    bfloat16.set_size(2)
    with h5py.File(tmp_path / "a.h5", "w", rdcc_nbytes=0) as file:
        bfloat16.commit(file.id, b"bfloat16")
        plain = file.create_dataset("plain", FIELD.shape, file["bfloat16"])
        bounded = file.create_dataset("x", FIELD.shape, file["bfloat16"], **hcompress.Filter(abs_error=0.5))
        plain[...] = bounded[...] = FIELD
        assert np.array_equal(plain, bounded) and error(plain[...], FIELD).max() < 3


def test_a_bound_in_reused_properties_spares_variable_length_strings(tmp_path):
    words = [str(number) for number in range(100)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        numbers = file.create_dataset("x", (100,), "c16", chunks=(100,), **hcompress.Filter(abs_error=1))
        file.create_dataset("text", data=words, dtype=h5py.string_dtype(), dcpl=numbers.id.get_create_plist())
    with h5py.File(tmp_path / "a.h5") as file:
        assert hcompress.options_of(file["text"])["abs_error"] == 1 and list(file["text"].asstr()) == words


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
@pytest.mark.parametrize("bound", [{"abs_error": 0.008}, {"significant_bits": 3}])
def test_nothing_is_rounded_across_a_valid_range_however_often_it_is_written(tmp_path, dtype, bound):
    values = np.linspace(-0.2, 1.2, 5000).astype(dtype)
    with h5py.File(tmp_path / "x.h5", "w", rdcc_nbytes=0) as file:
        dataset = file.create_dataset("x", data=values, **hcompress.Filter(valid_range=(0.1, 0.99), **bound))
        dataset[...] = once = dataset[...]
        assert np.array_equal(dataset, once) and hcompress.options_of(dataset)["valid_range"] == [0.1, 0.99]
    inside = (values.astype("f8") >= 0.1) & (values.astype("f8") <= 0.99)
    assert np.array_equal(once[~inside], values[~inside]) and len(np.unique(once[inside])) < 150
    assert 0.1 <= float(once[inside].min()) < float(once[inside].max()) <= 0.99


def test_a_relative_bound_is_a_share_of_the_valid_range():
    values = np.random.default_rng(0).uniform(3, 5, 10_000)
    values[:2] = -999, np.nan
    found = hcompress.decompress(hcompress.compress(values, rel_error=0.01, fill_value=-999))
    assert 0.015 < np.nanmax(np.abs(found - values)) <= 0.02
    assert values[2:].min() <= found[2:].min() < found[2:].max() <= values[2:].max()
    with pytest.raises(ValueError, match="floats"):
        hcompress.compress(np.arange(9), rel_error=0.1)
