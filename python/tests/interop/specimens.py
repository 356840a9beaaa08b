"""Arrays of every type that both Zarr and Chunkwell have, and an exact comparison."""

import numpy as np

NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
FIXED = [*NUMBERS, "M8[ns]", "m8[s]", "S5", "U4", "V3"]
TEXT = np.dtypes.StringDType()


def specimen(dtype, shape=(7, 5, 3)):
    """Varied values. Numbers have random bits, so floats include NaNs with payloads."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(0)
    count = int(np.prod(shape))
    if dtype.kind in "UT":
        return rng.choice(["", "a", "żółw", "水🌊"], count).astype(dtype).reshape(shape)
    if dtype.kind == "b":
        return (rng.random(count) < 0.5).reshape(shape)
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).reshape(shape).copy()


def assert_same(found, expected):
    """The same shape, type and bits, whatever the byte order."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    if expected.dtype.kind in "OT":
        assert found.tolist() == expected.tolist()
        return
    native = expected.dtype.newbyteorder("=")
    assert found.dtype.newbyteorder("=") == native
    assert found.astype(native).tobytes() == expected.astype(native).tobytes()
