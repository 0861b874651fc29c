import inspect
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from forged_files import forge, json_values, mutated, take_apart
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_close, flattened, normal
from sample_layers import SAMPLES

import pyneural as pn
from pyneural import nn
from pyneural.io import architecture


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def reloaded(model, path):
    pn.save(model, path)
    return pn.load(path)


def assert_same_state(model, expected):
    state = model.state_dict()
    assert state.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_array_equal(state[key], value, key, strict=True)


def small(nn, inputs=4):
    return nn.Sequential(nn.Linear(inputs, 5), nn.LeakyReLU(0.3), nn.Linear(5, 2, bias=False))


def test_every_layer_has_a_sample():
    used = {type(module) for build, _ in SAMPLES.values() for module in build().modules()}
    assert {kind for kind in vars(nn).values() if inspect.isclass(kind)} - used == {
        nn.Activation,
        nn.Module,
        nn.Parameter,
        nn.ModuleDict,
    }


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SAMPLES)
def test_every_layer_comes_back(path, name, dtype):
    build, inputs = SAMPLES[name]
    model = build().to(dtype)
    model(*inputs)
    loaded = reloaded(model, path)
    assert repr(loaded) == repr(model)
    assert_same_state(loaded, model.state_dict())
    assert [np.asarray(p.detach()).strides for p in loaded.parameters()] == [
        np.asarray(p.detach()).strides for p in model.parameters()
    ]
    outputs = []
    for each in (model, loaded):
        pn.manual_seed(1)
        outputs.append([y.detach().numpy() for y in flattened(each(*inputs))])
    np.testing.assert_equal(*outputs)


def test_names_modes_and_frozen_weights_come_back(path):
    model = nn.ModuleDict({"b": nn.ModuleList([small(nn).eval(), small(nn)]), "a": nn.Sequential({"x": nn.ReLU()})})
    model["b"][1][0].weight.requires_grad = False
    loaded = reloaded(model, path)
    for view in (
        lambda m: [(name, type(module), module.training) for name, module in m.named_modules()],
        lambda m: [(name, parameter.requires_grad) for name, parameter in m.named_parameters()],
    ):
        assert view(loaded) == view(model)


def test_edits_to_a_layers_tensors_come_back(path):
    model = small(nn)
    model[0].bias = None
    model[2].weight = nn.Parameter(normal(1, 5))
    model.register_buffer("ids", np.arange(3))
    model.register_buffer("scale", pn.tensor([2.0], "float64"))
    assert_same_state(reloaded(model, path), model.state_dict())


def test_what_is_shared_stays_shared(path):
    twice, tied = nn.Linear(3, 3), nn.Linear(3, 3)
    tied.weight = twice.weight
    loaded = reloaded(nn.Sequential(twice, nn.Tanh(), twice, tied), path)
    assert loaded[0] is loaded[2] and loaded[3].weight is loaded[0].weight and len(list(loaded.parameters())) == 3
    assert sorted(safetensors.torch.load_file(path)) == sorted(loaded.state_dict())


def test_loading_draws_no_random_numbers(path):
    pn.save(small(nn), path)
    before = pn.get_rng_state()
    pn.load(path)
    np.testing.assert_array_equal(pn.get_rng_state(), before)


def test_a_lazy_layer_takes_its_size_from_the_file(path):
    with pytest.raises(ValueError, match=f"save: {path}: 0.weight has no size yet"):
        pn.save(small(nn, None), path)
    model = small(nn)
    pn.save(model, path)
    assert_same_state(pn.load(path, into=small(nn, None)), model.state_dict())


class Own(nn.Module):
    def __init__(self):
        self.layers = [nn.Linear(2, 2)]


def patched():
    layer = nn.Linear(2, 2)
    layer.forward = lambda x: x
    return layer


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (Own, "the model is a Own, which is not a built-in"),
        (lambda: nn.Sequential(type("Linear", (nn.Linear,), {})(2, 2)), "0 is a Linear, which is not a built-in"),
        (lambda: nn.Sequential(nn.Linear(2, 2), nn.Activation(np.sin, np.cos)), "1 is a Activation, whose f is"),
        (patched, "a method replaced"),
    ],
)
def test_a_model_with_code_of_its_own_loads_only_into_one(path, build, cause):
    model = build()
    pn.save(model, path)
    with pytest.raises(ValueError, match=f"load: {path}: .*{cause}.*into=model"):
        pn.load(path)
    assert_same_state(pn.load(path, into=build()), model.state_dict())


def test_pytorch_loads_our_file(path):
    ours, theirs, x = small(nn), small(torch.nn), normal(3, 4).astype(np.float32)
    pn.save(ours, path)
    safetensors.torch.load_model(theirs, path, strict=True)
    assert_close(ours(x).detach(), theirs(torch.tensor(x)), 1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_we_load_pytorchs_file(path, dtype):
    theirs, x = small(torch.nn).to(dtype), normal(3, 4).astype(np.float32)
    safetensors.torch.save_model(theirs, str(path))
    assert_close(pn.load(path, into=small(nn))(x).detach(), theirs.float()(torch.tensor(x)), 1e-6)
    with pytest.raises(ValueError, match="without their layers.*into=model"):
        pn.load(path)


def test_pytorchs_file_holds_a_tied_weight_once(path):
    models = [library.Sequential(library.Linear(3, 3), library.Linear(3, 3)) for library in (nn, torch.nn)]
    for model in models:
        model[1].weight = model[0].weight
    safetensors.torch.save_model(models[1], str(path))
    assert len(pn.load_state(path)) == 3
    assert_same_state(pn.load(path, into=models[0]), {k: v.numpy() for k, v in models[1].state_dict().items()})


def test_without_strict_the_common_keys_are_loaded(path):
    model = small(nn)
    pn.save(model[:1], path)
    other = small(nn)
    expected = other.state_dict() | model[:1].state_dict()
    assert_same_state(pn.load(path, into=other, strict=False), expected)
    with pytest.raises(ValueError, match="none of its keys, such as '0.bias'"):
        pn.load(path, into=nn.Linear(4, 5), strict=False)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
        (lambda path: pn.save(nn.Sequential(*small(nn)[:2], nn.Linear(5, 3, bias=False)), path), r"\(3, 5\).*\(2, 5\)"),
        (lambda path: pn.save(small(nn)[:1], path), "missing keys: '2.weight'"),
        (lambda path: pn.save(small(nn).append(nn.Linear(2, 2)), path), "unexpected keys: '3.bias'"),
        (lambda path: safetensors.numpy.save_file(pn.load_state(path), path, {"pyneural.version": "2"}), "version 2"),
    ],
)
def test_a_bad_file_leaves_the_model_untouched(path, spoil, cause):
    pn.save(small(nn), path)
    spoil(path)
    model = small(nn)
    before = model.state_dict()
    with pytest.raises(ValueError, match=f"load: {path}: .*{cause}"):
        pn.load(path, into=model)
    assert_same_state(model, before)


def test_swapped_arguments_are_explained(path):
    with pytest.raises(TypeError, match="save_state"):
        pn.save(small(nn).state_dict(), path)
    with pytest.raises(TypeError, match="save: .*path.*Sequential"):
        pn.save(path, small(nn))
    pn.save_state(small(nn).state_dict(), path)
    with pytest.raises(ValueError, match="load_state"):
        pn.load(path)
    with pytest.raises(TypeError, match="`into` must be a model"):
        pn.load(path, into=nn.Linear)


def record(layer, children=(), **arguments):
    return {
        "layer": layer,
        "arguments": {"dict": list(arguments.items())},
        "training": True,
        "tensors": {},
        "children": dict(enumerate(children)),
    }


CAPPED_LOAD = """
import resource, sys, pyneural
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        pyneural.load(path)
    except ValueError as error:
        print(error)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_small_file_cannot_ask_for_much(tmp_path):
    cases = [
        ([record("GRU", input_size=1, hidden_size=1, num_layers=10_000, batch_first=True)], "far more memory"),
        ([record("Linear", in_features=30_000, out_features=30_000)], "far more memory"),
        ([record("LSTM", input_size=1, hidden_size=1, num_layers=10**9, batch_first=True)], "at most 10000"),
        ([record("TransformerEncoder", num_layers=10**9)], "num_layers"),
        ([record("Linear", in_features=2000, out_features=2000)] * 10_000, "far more memory"),
        ([record("ReLU"), *(record("Sequential", [i, i]) for i in range(60))], "more than 20000 modules"),
        ([record("ReLU"), *(record("Sequential", [i]) for i in range(65))], "nested more than 64"),
        ([record("Sequential", [0])], "damaged"),
        ([record("Parameter")], "a layer named 'Parameter', which this release lacks"),
    ]
    paths = [tmp_path / str(index) for index in range(len(cases))]
    for path, (records, _) in zip(paths, cases, strict=True):
        forge(path, {}, "model", {"modules": records})
    run = subprocess.run([sys.executable, "-c", CAPPED_LOAD, *paths], capture_output=True, text=True, check=True)
    *errors, kilobytes = run.stdout.splitlines()
    for error, (_, cause) in zip(errors, cases, strict=True):
        assert cause in error
    assert int(kilobytes) < 1 << 20


def test_a_model_past_the_limits_is_saved_as_weights(path, monkeypatch):
    monkeypatch.setattr(architecture, "MAX_MODULES", 3)
    pn.save(small(nn), path)
    with pytest.raises(ValueError, match="more than 3 modules.*into=model"):
        pn.load(path)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    for name, (build, inputs) in SAMPLES.items():
        model = build()
        model(*inputs)
        pn.save(model, folder / name)
    return folder


@settings(max_examples=300)
@given(st.sampled_from(list(SAMPLES)), st.data())
def test_fuzzed_descriptions_load_or_name_the_file(originals, name, data):
    arrays, description = take_apart(originals / name, "model")
    values = json_values | st.sampled_from(["Linear", "Residual", "buffer", "weight", "same", 2**31, 2**63])
    path = originals / "fuzzed"
    forge(path, arrays, "model", data.draw(mutated(description, values)))
    try:
        assert isinstance(pn.load(path), nn.Module)
    except ValueError as error:
        assert str(path) in str(error)
