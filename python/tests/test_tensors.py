"""Tensors go into arrays and come out of them, and arrays compare as NumPy's do."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import chunkwell as cw

pytestmark = pytest.mark.filterwarnings("error::chunkwell.Warning")

NAMES = ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "complex64"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("name", NAMES)
def test_a_tensor_keeps_its_type_and_values_both_ways(store, torch, name):
    tensor = torch.arange(6).reshape(2, 3).to(getattr(torch, name)).T
    x = store.create_array("x", data=tensor)
    x.append(list(tensor))
    x[0] = tensor[2]
    assert x.dtype.name == name
    expected = torch.cat([tensor[2:], tensor[1:], tensor])
    for result in (torch.from_dlpack(x), torch.as_tensor(x)):
        assert result.dtype == tensor.dtype and torch.equal(result, expected)
        result.zero_()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_dataloader_stacks_bfloat16_rows_and_scalars(store, torch, workers):
    values = torch.tensor([[1.5, -0.0], [3e38, 2], [7, 1e-30]], dtype=torch.bfloat16)
    columns = values, values[:, 0], values.float()
    data = cw.Dataset([store.create_array(str(i), data=it) for i, it in enumerate(columns)])
    (batch,) = torch.utils.data.DataLoader(data, 3, num_workers=workers)
    for got, expected in zip(batch, columns, strict=True):
        assert got.dtype == expected.dtype and torch.equal(got, expected)
    with pytest.raises(TypeError, match="bfloat16"):
        torch.utils.data.default_collate([data[0][0], data[0][2]])


@pytest.mark.usefixtures("torch")
def test_pytorch_may_be_imported_after_a_dataset_of_bfloat16_is_made(store, run_python):
    store.create_array("x", data=[[1.5]], dtype="bfloat16")
    script = """
        import chunkwell as cw
        data = cw.Dataset(cw.open("data.cw").arrays["x"])
        from torch.utils.data import DataLoader
        print(*DataLoader(data))
    """
    assert run_python(script) == "tensor([[1.5000]], dtype=torch.bfloat16)\n"


def test_a_tensor_may_be_part_of_a_graph(store, torch):
    weights = torch.tensor([1.5, 2.0], requires_grad=True) * 2
    x = store.create_array("x", data=weights, fill_value=weights[0], attrs={"sum": weights.sum()})
    assert (x[:].tolist(), x.fill_value, x.attrs["sum"]) == ([3, 4], 3, 7)
    assert x[torch.tensor([1, 0])].tolist() == [4, 3] and (x == weights).all()
    assert store.create_array("z", data=torch.tensor([1j]).conj())[0] == -1j


def test_a_tensor_that_does_not_fit_warns_or_is_refused(store, torch):
    x = store.create_array("x", 1, "u1")
    with pytest.warns(cw.LossyCastWarning):
        x[:] = torch.tensor([2.5], dtype=torch.bfloat16)
    with pytest.raises(cw.WrongTypeError):
        x[:] = torch.ones(1).to_sparse()


def test_anything_that_offers_dlpack_is_taken(store):
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    for dtype in ("i2", "bfloat16"):
        x = store.create_array("x", data=[1, 2], dtype=dtype, overwrite=True)
        copy = store.create_array("copy", data=Foreign(x), overwrite=True)
        assert_array_equal(copy[:], x[:], strict=True)


def test_what_dlpack_cannot_give_is_refused(store):
    with pytest.raises(BufferError):
        store.create_array("x", data=[1]).__dlpack__(copy=False)
    with pytest.raises(BufferError):
        np.from_dlpack(store.create_array("text", data=["a"]))


def test_comparing_with_values_is_elementwise(store):
    data = np.array([[0, 1], [1, 2]])
    x = store.create_array("x", data=data)
    for other in (1, np.float32(2), [0, 2], data):
        assert_array_equal(x == other, data == other, strict=True)
        assert_array_equal(other != x, other != data, strict=True)
    assert (store.create_array("text", data=["a", "b"]) == "b").tolist() == [False, True]
    assert store.create_array("one", data=5) == 5


def test_an_array_is_still_found_in_containers(store):
    x, y = store.create_array("x", data=[1, 2]), store.create_array("y", data=[1, 2])
    assert x not in (None, "auto") and {x: 1, y: 2}[y] == 2
    assert weakref.WeakKeyDictionary({x: 1})[x] == 1
    with pytest.warns(cw.Warning, match="identity"):
        assert [x, y].index(y) == 1
