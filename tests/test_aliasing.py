"""The binding refuses an output that overlaps another argument."""

import inspect
import itertools

import numpy as np
import pytest

from strewn import _native, scatter, strided

MAP = _native.KernelMap.identity(4)


def floats(*shape):
    return np.ones(shape, np.float32)


def zeros(*shape, dtype=np.int64):
    return np.zeros(shape, dtype)


def edges():
    return _native.group_edges((zeros(4), 4), (zeros(4), 4), None), 4


def taps():
    return np.ones(1), *_native.psi_taps([zeros(1), zeros(1), zeros(1)], 1, (1, 4), (1, 4), False)


def calls():
    """Valid arguments for each function, and how many of their arrays, at the end, are outputs."""
    rows, out, row, division = floats(4, 2), floats(4, 2), floats(2), (zeros(4), 0, "index")
    other, affine = floats(4, 2), floats(3, 2)
    field, result, weights = floats(1, 2, 1, 4), floats(1, 2, 1, 4), floats(2, 2, 1)
    packed = _native.pack_weights(floats(1, 2, 2), 1, False)
    boxes, xyz = np.ones((2, 7)), np.ones((4, 3))
    heads = [floats(4, 1, 2) for _ in range(8)]
    attended = heads[:3], [_native.Bounds("ptr", np.array([0, 4]), 4)] * 2, 1.0
    return {
        "attend": ([attended, heads[3], floats(4, 1)], 2),
        "attention_gradients": ([attended, heads[3], floats(4, 1), heads[4], heads[5:]], 3),
        "compare_boxes": ([boxes, boxes.copy(), True, True, floats(2, 2)], 1),
        "points_in_boxes": ([xyz, boxes, 0.0, zeros(2, 4, dtype=bool)], 1),
        "first_boxes": ([xyz, boxes, 0.0, zeros(4)], 1),
        "curve_codes": ([zeros(4, 3), True, False, 2, zeros(4), zeros(4)], 1),
        "grid_clusters": ([rows, affine, zeros(4)], 1),
        "channel_map": ([row, floats(2), floats(2), floats(2), 0.0, affine], 1),
        "convolve": ([rows, floats(1, 2, 2), row, MAP, 1, False, out], 1),
        "convolve_packed": ([rows, packed, MAP, row, other, True, out], 1),
        "weight_gradient": ([rows, other, MAP, 1, floats(1, 2, 2)], 1),
        "normalize": ([rows, affine, other, True, out], 1),
        "gradient_sums": ([rows, other, affine, True, (floats(4, 2), out)], 1),
        "input_gradient": ([rows, other, affine, floats(3, 2), True, out], 1),
        "gather_reduce": ([rows, other, edges(), "max", False, out, zeros(4, 2)], 2),
        "sum_selected": ([rows, zeros(4, 2), edges(), out], 1),
        "edge_products": ([(rows, zeros(4)), (other, zeros(4)), out], 1),
        "gather_rows": ([rows, zeros(4), out], 1),
        "scatter_rows": ([rows, zeros(4), False, out], 1),
        "reduce_axis": ([rows, division, "max", False, out, zeros(4, 2)], 2),
        "gather_axis": ([rows, division, False, out], 1),
        "statistic_of_axis": ([rows, division, 4, "softmax", 0.0, out], 1),
        "place_at_arguments": ([rows, zeros(4, 2), 1, out], 1),
        "preprocess_psi": ([1, 1, [zeros(4), zeros(4), zeros(4)], floats(4)], 4),
        "sphere_convolve": ([field, weights, row, 1, taps(), result], 1),
        "sphere_weight_gradient": ([field, result, 1, taps(), weights], 1),
        "sphere_convolve_and_weight_gradient": (
            [field, weights, field.copy(), 1, taps(), result, weights.copy()],
            2,
        ),
    }


def arrays_in(value):
    if isinstance(value, list | tuple):
        return [array for each in value for array in arrays_in(each)]
    return [value] if isinstance(value, np.ndarray) else []


def replaced(value, copies):
    if isinstance(value, list | tuple):
        return type(value)(replaced(each, copies) for each in value)
    return copies.get(id(value), value)


def side_by_side(first, second, shared):
    """Copies in one buffer, where the second starts `shared` bytes before the first ends."""
    buffer, copies = zeros(64).view(np.uint8), {}
    for array, start in (first, 256 - first.nbytes), (second, 256 - shared):
        copies[id(array)] = buffer[start:][: array.nbytes].view(array.dtype).reshape(array.shape)
        copies[id(array)][...] = array
    return buffer, copies


@pytest.mark.parametrize("name", calls())
def test_an_output_may_touch_each_other_argument_but_not_overlap_it(name):
    function, (arguments, outputs) = getattr(_native, name), calls()[name]
    arrays = arrays_in(arguments)
    for out, other in itertools.product(arrays[-outputs:], arrays):
        for first, second in [] if out is other else [(out, other), (other, out)]:
            function(*replaced(arguments, side_by_side(first, second, 0)[1]))
            buffer, copies = side_by_side(first, second, second.itemsize)
            before = buffer.copy()
            with pytest.raises(ValueError, match="overlaps"):
                function(*replaced(arguments, copies))
            assert np.array_equal(buffer, before)


def test_every_function_with_an_output_is_tried():
    functions = dict(inspect.getmembers(_native, inspect.isbuiltin))
    writers = {name for name in functions if "out" in inspect.signature(functions[name]).parameters}
    assert {name for name in writers if not name.startswith("strided_")} <= set(calls())


def test_inputs_may_overlap_each_other():
    rows, out = floats(4, 2), floats(1, 2, 2)
    _native.weight_gradient(rows, rows, MAP, 1, out)
    assert (out == 4).all()


def test_the_public_functions_still_work_in_place():
    values = np.arange(4.0)
    strided.add(values[:-1], values[:-1], out=values[1:])
    assert values.tolist() == [0, 0, 2, 4]
    scatter.scatter_sum(values, np.array([3, 2, 1, 0]), 0, out=values)
    assert values.tolist() == [4, 2, 2, 4]
