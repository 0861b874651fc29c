"""Modules: their tree, their state, and that caching their native form never changes an answer."""

import copy
import pickle
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
import torch
from oracle import normal
from sample_layers import SAMPLES

import pyneural as pn
from pyneural import nn
from pyneural.training.outputs import as_arrays

X = normal(4, 3).astype(np.float32)


def mlp():
    return nn.Sequential(nn.Linear(3, 5), nn.LeakyReLU(), nn.Sequential(nn.Linear(5, 5), nn.Tanh()), nn.Linear(5, 2))


def holder(lib, as_list, as_dict):
    class Holder(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", lib.zeros(1))
            self.register_buffer("scratch", lib.zeros(1), persistent=False)
            self.layers = as_list([lib.nn.Linear(1, 1), as_list([lib.nn.Linear(1, 1, bias=False)])])
            self.scale = lib.nn.Parameter(lib.ones(1))
            self.heads = as_dict({"a": lib.nn.Sequential(OrderedDict(last=self.layers[0]))})

    return Holder()


@pytest.mark.parametrize("containers", [(nn.ModuleList, nn.ModuleDict), (list, dict), (tuple, OrderedDict)])
def test_keys_are_pytorchs(containers):
    ours, theirs = holder(pn, *containers), holder(torch, torch.nn.ModuleList, torch.nn.ModuleDict)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert list(dict(ours.named_parameters())) == list(dict(theirs.named_parameters()))
    assert not any(module.training for module in ours.eval().modules())


def test_apply_takes_children_first():
    model, names = mlp(), []
    model.apply(lambda module: names.append(type(module).__name__))
    assert names == ["Linear", "LeakyReLU", "Linear", "Tanh", "Sequential", "Linear", "Sequential"]


def test_a_link_to_the_parent_is_not_followed():
    model = mlp()
    model[0].owner = [model]
    assert len(model.eval().state_dict()) == 6
    assert model(X).shape == (4, 2)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Pruned(nn.Linear):
    bias = property(
        lambda self: self.__dict__["bias"] * 0 if self.__dict__.get("ready") else self.__dict__["bias"],
        lambda self, value: self.__dict__.update(bias=value),
    )


def pruned(model):
    model[0] = Pruned(3, 5)
    model(X)
    model[0].ready = True


EDITS = {
    "in place": lambda m: m[0].weight.data.mul_(2),
    "through NumPy": lambda m: m[0].weight.numpy().fill(1),
    "data": lambda m: setattr(m[0].weight, "data", np.ones((5, 3))),
    "init": lambda m: nn.init.zeros_(m[3].bias),
    "load": lambda m: m.load_state_dict(mlp().state_dict()),
    "parameter": lambda m: setattr(m[2][0], "weight", nn.Parameter(np.eye(5))),
    "no bias": lambda m: setattr(m[3], "bias", None),
    "option": lambda m: setattr(m[1], "negative_slope", 0.5),
    "replace": lambda m: m[2].__setitem__(1, nn.ReLU()),
    "by name": lambda m: setattr(m, "1", nn.Sigmoid()),
    "append": lambda m: m[2].append(nn.Sigmoid()),
    "insert": lambda m: m.insert(0, nn.ReLU()),
    "delete": lambda m: m.__delitem__(1),
    "subclass": lambda m: m.__setitem__(0, Doubled(3, 5)),
    "class": lambda m: setattr(m[3], "__class__", Doubled),
    "forward": lambda m: setattr(m[2][1], "forward", pn.sin),
    "property": pruned,
    "double": lambda m: m.double(),
}


def by_hand(module, x):
    if isinstance(module, nn.Sequential):
        for layer in module:
            x = by_hand(layer, x)
        return x
    if isinstance(module, nn.Linear):
        y = x @ module.weight.T + (0 if module.bias is None else module.bias)
        return 2 * y if isinstance(module, Doubled) else y
    return pn.functional.leaky_relu(x, module.negative_slope) if isinstance(module, nn.LeakyReLU) else module.forward(x)


@pytest.mark.parametrize("edit", EDITS)
def test_the_next_call_sees_every_edit(edit):
    model = mlp()
    before = model(X).tolist()
    EDITS[edit](model)
    assert model(X).tolist() != before
    np.testing.assert_allclose(model(X), by_hand(model, X), atol=1e-6)


def test_a_subclass_that_only_builds_stays_native():
    class Net(nn.Sequential):
        def __init__(self):
            super().__init__(*mlp())

    assert Net()._native() is not None


def test_a_parameter_cannot_be_replaced_by_a_tensor():
    with pytest.raises(TypeError, match="would stop training"):
        nn.Linear(1, 1).weight = pn.ones(1, 1)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_has_weights_of_its_own(clone):
    model = mlp()
    before = model(X).tolist()
    other = clone(model)
    assert other(X).tolist() == before
    nn.init.ones_(other[0].weight)
    assert model(X).tolist() == before != other(X).tolist()


def test_state_is_a_read_only_copy():
    model = mlp()
    state = model.state_dict()
    nn.init.ones_(model[0].weight)
    assert (state["0.weight"] != 1).all()
    assert all(value.flags.c_contiguous and not value.flags.writeable for value in state.values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"3.bias": np.zeros(3)}, r"3.bias has shape \(3,\) but the model's has \(2,\)"),
        ({"3.bias": [1e300, 0]}, "cannot hold"),
        ({"3.bias": ["a", "b"]}, "3.bias"),
        ({"extra": 1}, "unexpected keys: 'extra'"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    model = nn.Sequential(nn.Linear(None, 5), *mlp()[1:])
    before = model[3].weight.tolist()
    with pytest.raises((ValueError, TypeError), match=message):
        model.load_state_dict(mlp().state_dict() | change)
    assert model[0].weight.is_unsized
    assert model[3].weight.tolist() == before


def test_loose_loading_reports_the_keys():
    assert nn.Linear(1, 1).load_state_dict({"bias": [1], "other": 0}, strict=False) == (["weight"], ["other"])


def test_shared_weights_refuse_two_values():
    layer = nn.Linear(1, 1, bias=False)
    with pytest.raises(ValueError, match="shares one tensor"):
        nn.Sequential(layer, layer).load_state_dict({"0.weight": [[1]], "1.weight": [[2]]})


def test_a_size_comes_from_the_first_batch_or_a_state():
    first, second = (nn.Sequential(nn.Flatten(), nn.Linear(None, 2)) for _ in range(2))
    with pytest.raises(ValueError, match="no size yet"):
        nn.init.zeros_(first[1].weight)
    output = first(X)
    second.load_state_dict(first.state_dict())
    assert (second(X).tolist(), second[1].in_features) == (output.tolist(), 3)


def test_residual_adds_and_never_broadcasts():
    body, skip = nn.Linear(3, 2), Doubled(3, 2)
    np.testing.assert_allclose(nn.Residual(body, skip)(X), body(X) + skip(X))
    np.testing.assert_allclose(nn.Residual(nn.Tanh())(X), np.tanh(X) + X, rtol=1e-6)
    with pytest.raises(ValueError, match=r"\(4, 1\).*\(4, 3\)"):
        nn.Residual(nn.Linear(3, 1))(X)


def test_containers_refuse_what_is_not_a_module():
    with pytest.raises(TypeError, match="holds modules"):
        nn.Sequential(nn.ReLU)


@pytest.mark.parametrize(
    "name",
    ["xavier_uniform_", "xavier_normal_", "kaiming_uniform_", "kaiming_normal_", "orthogonal_", "uniform_", "normal_"],
)
def test_initial_values_spread_like_pytorchs(name):
    torch.manual_seed(0)
    ours, theirs = (
        getattr(nn.init, name)(pn.zeros(200, 50, 3, 3)),
        getattr(torch.nn.init, name)(torch.zeros(200, 50, 3, 3)),
    )
    levels = [0.01, 0.3, 0.5, 0.9]
    np.testing.assert_allclose(
        np.quantile(ours.numpy(), levels), np.quantile(theirs.numpy(), levels), atol=0.05 * theirs.std().item()
    )


def test_orthogonal_rows():
    weight = nn.init.orthogonal_(nn.Linear(9, 4).weight)
    np.testing.assert_allclose(weight @ weight.T, np.eye(4), atol=1e-6)


EARLY_USES = {
    "fill": lambda layer: layer.bias.data.fill_(3),
    "set data": lambda layer: setattr(layer.weight, "data", pn.ones(2, 3)),
    "draw": lambda layer: layer.weight.normal_(),
    "assign items": lambda layer: layer.bias.__setitem__(..., 0),
    "write through NumPy": lambda layer: np.asarray(layer.bias).fill(0),
    "tie": lambda layer: setattr(layer, "weight", nn.Embedding(2, 3).weight),
    "count": lambda layer: layer.weight.numel(),
}


@pytest.mark.parametrize("use", EARLY_USES.values(), ids=EARLY_USES)
def test_values_that_a_first_batch_would_overwrite_are_refused(use):
    layer = copy.deepcopy(nn.Linear(None, 2)).double()
    with pn.no_grad():
        with pytest.raises(ValueError, match="no size yet"):
            use(layer)
        layer(X)
        use(layer)
    assert type(layer.bias) is nn.Parameter and layer.bias.dtype == np.float64


@pytest.mark.parametrize(("base", "sizes"), [(nn.BatchNorm1d, [None]), (nn.GRUCell, [None, 2]), (nn.Linear, [None, 2])])
def test_sizing_a_layer_leaves_a_subclass_its_own_parameters(base, sizes):
    layer = type("Scaled", (base,), {})(*sizes)
    layer.scale = nn.Parameter([7.0])
    layer(X)
    assert layer.scale.tolist() == [7]


@pytest.mark.parametrize("base", [nn.Linear, nn.GRUCell])
def test_no_thread_runs_a_layer_that_another_is_still_sizing(base):
    others = []

    class Slow(base):
        def reset_parameters(self):
            others.append(pool.submit(pn.predict, self, X))
            wait(others, timeout=0.05)  # time for the other thread to go wrong
            super().reset_parameters()

    with ThreadPoolExecutor(1) as pool:
        first = pn.predict(Slow(None, 2), X)
    assert np.array_equal(others[0].result(), first)


def test_identity_passes_on_what_a_chain_could_not():
    output, state = nn.Sequential(nn.GRU(3, 2, batch_first=True), nn.Identity())(X)
    assert (output.shape, state.shape) == ((4, 2), (1, 2))


def test_takes_pytorchs_options():
    model = nn.Sequential(nn.BatchNorm1d(3))
    model += [nn.Linear(3, 1)]
    model(X).sum().backward()
    model.zero_grad(set_to_none=False)
    assert model[1].bias.grad.tolist() == [0]
    assert not list(model.buffers(recurse=False)) and next(model.named_buffers("net"))[0] == "net.0.running_mean"


@pytest.mark.parametrize("name", SAMPLES)
def test_a_change_of_mode_shows_in_the_next_call(name):
    build, inputs = SAMPLES[name]
    (layer := build())(*inputs)
    for mode in (False, True):
        outputs = []
        for each in (layer.train(mode), copy.deepcopy(layer)):  # the copy has nothing cached
            pn.manual_seed(0)
            outputs.append(each(*inputs))
        np.testing.assert_equal(*map(as_arrays, outputs))


def test_no_option_can_change_behind_a_cached_step():
    with pytest.raises(TypeError):
        nn.MaxPool2d([2, 2]).kernel_size[0] = 3
    loss, labels = nn.CrossEntropyLoss(), [0, 1, 2, 2]
    loss.weight = [1, 1, 1]
    loss(X, labels)
    loss.weight[2] = 5
    assert loss(X, labels).item() == nn.CrossEntropyLoss([1, 1, 5])(X, labels).item()
