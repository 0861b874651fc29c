"""What must hold for every built-in layer, however roughly it is used."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import assert_close, flattened, normal
from sample_layers import SAMPLES

import pyneural as pn
from pyneural import nn, optim


def built(name):
    """The layer, sized, and inputs that the test may change."""
    build, inputs = SAMPLES[name]
    layer = build()
    layer(*inputs)
    return layer, [x.copy() for x in inputs]


every_layer = pytest.mark.parametrize("name", SAMPLES)
every_layer_with_weights = pytest.mark.parametrize("name", [name for name in SAMPLES if [*built(name)[0].parameters()]])


def outputs(layer, inputs):
    pn.manual_seed(0)
    return flattened(layer(*inputs))


def gradients(results, leaves, layout=np.asarray):
    seeds = [layout(normal(*y.shape).astype(np.float32)) if y.ndim else None for y in results]
    return list(pn.grad(results, leaves, seeds)) if leaves else []


def traced(layer, inputs):
    """The outputs, and the tensors that have gradients: the first input, if it holds floats, and the weights."""
    first = pn.from_numpy(inputs[0]).requires_grad_() if inputs[0].dtype == np.float32 else inputs[0]
    leaves = [x for x in (first, *layer.parameters()) if isinstance(x, pn.Tensor)]
    return outputs(layer, [first, *inputs[1:]]), leaves


def both_passes(layer, inputs, layout=np.asarray):
    results, leaves = traced(layer, inputs)
    return results + gradients(results, leaves, layout)


def assert_all_close(ours, expected, tolerance=1e-5):
    for pair in zip(ours, expected, strict=True):
        assert_close(*pair, tolerance)


def misaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "by columns": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "with gaps": lambda x: np.stack([x, x + 1, x + 2], -1)[..., 0],
    "with padded rows": lambda x: np.concatenate([x, x + 1], -1)[..., : x.shape[-1]],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
}
FORMS = {
    **LAYOUTS,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "misaligned": misaligned,
    "wide": lambda x: x.astype(np.longdouble if x.dtype.kind == "f" else np.uint64),
    "lists": np.ndarray.tolist,
}


@every_layer
def test_inputs_of_any_form(name):
    layer, inputs = built(name)
    expected = outputs(layer, inputs)
    for form in FORMS.values():
        assert_all_close(outputs(layer, map(form, inputs)), expected)
    whole = [(x > 0.5).astype(x.dtype) for x in inputs]
    for dtype in [np.float16, np.uint8, np.int8, np.int32] + [bool] * (name != "Embedding"):
        assert_all_close(outputs(layer, [x.astype(dtype) for x in whole]), outputs(layer, whole))


@every_layer
@pytest.mark.parametrize("training", [True, False])
def test_tensors_weights_and_gradients_in_any_layout(name, training):
    layer, inputs = built(name)
    layer.train(training and name != "Dropout")  # whose pattern follows a tensor's memory
    expected = both_passes(copy.deepcopy(layer), inputs)
    for layout in LAYOUTS.values():
        other = copy.deepcopy(layer)
        for weight in other.parameters():
            weight.data = pn.from_numpy(layout(weight.numpy()))
        assert_all_close(both_passes(other, [layout(x) for x in inputs], layout), expected)


@every_layer
def test_inputs_may_be_refilled_before_the_backward_pass(name):
    layer, inputs = built(name)
    expected = gradients(*traced(layer, inputs))
    results, leaves = traced(layer, inputs)
    for x in inputs:
        x[...] = 1
    assert_all_close(gradients(results, leaves), expected, 0)


@every_layer
def test_a_change_in_place_before_the_backward_pass_is_harmless_or_refused(name):
    layer, inputs = built(name)
    expected = gradients(*traced(layer, inputs))
    for place in range(100):
        other = copy.deepcopy(layer)
        results, leaves = traced(other, [x.copy() for x in inputs])
        tensors = [x for x in (*results, *leaves, *other.buffers()) if isinstance(x, pn.Tensor)]
        if place == len(tensors):
            break
        tensors[place].detach().fill_(0.25)
        try:
            assert_all_close(gradients(results, leaves), expected, 0)
        except RuntimeError as error:
            assert "changed in place" in str(error)


@every_layer
def test_a_nan_in_the_input_or_a_weight_is_never_hidden(name):
    layer, inputs = built(name)
    for training in (True, False):
        for place in range(1 + len([*layer.parameters()])):
            if name.endswith("Cell") and place == 2:
                continue  # with no state, weight_hh is not read
            other, own = copy.deepcopy(layer).train(training), [x.copy() for x in inputs]
            values = [own[0], *(weight.numpy() for weight in other.parameters())][place]
            if values.dtype.kind == "f":
                values[len(values) // 2 if place == 0 else ...] = np.nan
                assert any(np.isnan(y.numpy()).any() for y in outputs(other, own))


def load_doubled(layer):
    layer.load_state_dict({key: value * 2 for key, value in layer.state_dict().items()})


def replace_each(layer):
    for module in layer.modules():
        for key, weight in list(module.named_parameters(recurse=False)):
            setattr(module, key, nn.Parameter(weight.numpy() * 2))


def step_along_itself(layer):
    for weight in layer.parameters():
        weight.grad = -weight.numpy()
    optim.SGD(layer.parameters(), lr=1).step()


DOUBLINGS = [
    lambda layer: [weight.data.mul_(2) for weight in layer.parameters()],
    lambda layer: [np.multiply(weight.numpy(), 2, out=weight.numpy()) for weight in layer.parameters()],
    lambda layer: [setattr(weight, "data", weight.data * 2) for weight in layer.parameters()],
    lambda layer: [setattr(weight, "data", weight.numpy() * 2) for weight in layer.parameters()],
    load_doubled,
    replace_each,
    step_along_itself,
    lambda layer: load_doubled(layer.double()),
]


@every_layer_with_weights
def test_the_next_call_sees_new_weights(name):
    for double in DOUBLINGS:
        layer, inputs = built(name)
        model = nn.Sequential(nn.Sequential(layer)).eval() if len(inputs) == 1 else layer.eval()
        before = outputs(model, inputs)
        double(layer)
        after = outputs(model, inputs)
        assert after[0].tolist() != before[0].tolist()
        assert_all_close(after, outputs(copy.deepcopy(model), inputs), 0)  # a copy has cached nothing


@every_layer_with_weights
def test_a_layer_used_twice_adds_its_gradients(name):
    layer, inputs = built(name)
    weights = list(layer.parameters())
    once = gradients(outputs(layer, inputs), weights)
    assert_all_close(gradients(outputs(layer, inputs) + outputs(layer, inputs), weights), [2 * g for g in once])


@every_layer_with_weights
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_a_copy_trains_on_with_its_optimizer(name, clone):
    def step(layer, optimizer):
        optimizer.zero_grad()
        outputs(layer, inputs)[0].sin().sum().backward()
        optimizer.step()
        return [np.array(value) for value in layer.state_dict().values()]

    layer, inputs = built(name)
    pair = layer, optim.Adam(layer.parameters())
    step(*pair)
    other = clone(pair)
    assert_all_close(step(*other), step(*pair), 0)


@every_layer
def test_eight_threads_each_get_what_they_would_alone(name):
    layer, inputs = built(name)
    batches = [[np.roll(x, shift, 0) for x in inputs] for shift in range(8)]

    def predict(batch):
        return flattened(pn.predict(layer, tuple(batch)))

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(predict, batches * 4))
    assert_all_close(flattened(together), flattened([predict(batch) for batch in batches] * 4), 0)
