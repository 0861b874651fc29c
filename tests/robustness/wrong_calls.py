"""Calls the public API with arguments of every wrong kind, and prints each call that crashes or hangs.

Random arguments rarely get past the first check. So it looks for calls that work, and spoils one argument at a time.
A call is a line of Python, which can be pasted to repeat it. Usage: wrong_calls.py GROUP [SEED [EFFORT]]
"""

import contextlib
import functools
import inspect
import mmap
import os
import pickle
import random
import re
import resource
import signal
import sys
import warnings

import numpy as np

import pyneural as pn

CPU_SECONDS = 5  # for one call
NUMBERS = ["0", "1", "2", "3", "-1", "0.5", "True", "False", "None"]
TENSORS = [f"t({shape})" for shape in ("", "2", "2, 2", "2, 2, 2", "2, 2, 2, 2", "2, 2, 4, 4")]
PLAUSIBLE = [*NUMBERS, *TENSORS, *TENSORS, "ids(2)", "ids(2, 2)", "ids(2, 2) > 0", "(2, 2)", "[t(2, 2), t(2, 2)]"]
WRONG = [
    *PLAUSIBLE, "-7", "9", "2**40", "2**62", "2**63 - 1", "-2**63", "2**70", "np.nan", "np.inf", "-1e300", "1j", "''",
    "'word'", "b'word'", "...", "object()", "len", "int", "{}", "{'a': 1}", "slice(5, None, -3)", "()", "[]", "[None]",
    "(0, 0)", "(1, -1)", "(-1, -1)", "(2**32, 2**32)", "(0, 2**62)", "(1,) * 70", "[[1], [2, 3]]", "t(0)", "t(0, 2)",
    "t(2, 0)", "t(2, 0, 2)", "t(0, 2, 2)", "t(2, 2, 0)", "t(0, 2, 4, 4)", "t(2, 0, 4, 4)", "t(2, 2, 0, 4)", "t(1)",
    "t(3)", "t(3, 5)", "t(2, 3, 5)", "t(1, 3, 1, 5)", "t(*[1] * 8)", "t(2, 2).double()", "t(2, 2).T", "t(2, 2) / 0",
    "t(1).expand(2, 2)", "t(2, 2, 4, 4).flip(3)[..., ::2]", "pn.nn.Parameter.unsized()", "[t(2), t(3, 5)]",
    "(t(2), None)", "ids(0)", "ids(2) - 9", "ids(2) + 2**40", "ids(2, 2) + 9", "ids(3, 5) > 0", "np.ones((1,) * 20)",
    "np.array(['a', 'b'])", "np.ones((2, 2), 'f2')[::-1]", "np.ones((2, 2), complex)", "np.broadcast_to(1.0, (2, 2))",
    "np.array([None, 1])",
]  # fmt: skip
BY_NAME = {
    "model": "net()", "module": "net()", "body": "net()", "params": "net().parameters()", "parameters": "used()",
    "optimizer": "pn.optim.SGD(used())", "loss": "pn.nn.MSELoss()", "encoder_layer": "block()", "path": "'file'",
    "x": "t(2, 2)", "y": "t(2, 2)", "example": "t(2, 2)", "batch_first": "True", "f": "np.sin", "derivative": "np.cos",
    "function": "pn.sin", "state": "pn.get_rng_state()", "nhead": "1", "dim_feedforward": "2",
    "size": "(2, 2)", "running_mean": "t(2).detach()", "running_var": "t(2).detach()", "array": "np.ones(2)",
    "outputs": "(w := t(2)).sum()", "inputs": "w", "state_dict": "net().state_dict()", "metrics": "['mae']",
}  # fmt: skip
NEEDED = {"y", "batch_first", "size", "metrics"}  # though they have defaults
# The first needs MPI, and the others are right to run for as long as they are told to.
LEFT_OUT = {"comm", "epochs", "max_iter", "max_eval"}


def plausible_for(name):
    if name in BY_NAME:
        return [BY_NAME[name]]
    if re.search(r"(channels|features|_size|_dim|d_model|heads)$", name):
        return ["2", "2", "(2, 1)"]
    return [*TENSORS, "ids(2, 2)"] if name in ("input", "query", "key", "value", "src", "weight") else PLAUSIBLE


def t(*shape):
    return pn.rand(shape, requires_grad=True)


def ids(*shape):
    return np.arange(np.prod(shape)).reshape(shape) % 2


def net():
    return pn.nn.Sequential(pn.nn.Linear(2, 2), pn.nn.Tanh())


def block():
    return pn.nn.TransformerEncoderLayer(2, 1, 2, batch_first=True)


def used():
    (model := net())(t(2, 2)).sum().backward()
    return list(model.parameters())


def changed(owner, name, value):
    setattr(owner, name, value)
    return owner


def use(result):
    """A bad value may do its harm only later."""
    if isinstance(result, tuple | list):
        for member in result[:4]:
            use(member)
    elif isinstance(result, pn.Tensor) and result.numel() < 10**6:
        result.numpy().sum()
        if result.requires_grad:
            (result * result).sum().backward(retain_graph=True)
    elif isinstance(result, pn.optim.Optimizer):
        result.step(functools.partial(closure, result))
        pickle.loads(pickle.dumps(result))


def closure(optimizer):
    loss = sum((each**2).sum() for each in optimizer.parameters())
    if getattr(optimizer, "closure_calls_backward", True):
        loss.backward()
    return loss


def public(owner, prefix):
    return [f"{prefix}.{name}" for name in dir(owner) if name[0].isalpha() and callable(getattr(owner, name))]


def targets(group):
    if group == "methods":
        operators = [
            f"__{name}__" for name in ("getitem", "setitem", "matmul", "rmatmul", "pow", "iadd", "lt", "dlpack")
        ]
        names = [name[1:] for name in public(pn.Tensor, "")] + operators
        return [f"{owner}.{name}" for name in names for owner in ("(t(2, 2) + 0)", "t(2, 0, 2).detach()")]
    if group == "objects":
        return [name for owner in ("net()", "pn.optim.Adam(used())") for name in public(eval(owner), owner)]
    owners = {
        "functions": ["pn", "pn.nn.init", "pn.nn.utils"],
        "functional": ["pn.functional"],
        "layers": ["pn.nn"],
        "optimizers": ["pn.optim", "pn.optim.schedules"],
    }[group]
    found = [name for owner in owners for name in public(eval(owner), owner)]
    return [name for name in found if re.match(r"pyneural\.(?!_checks)", getattr(eval(name), "__module__", ""))]


class Explorer:
    def __init__(self, target, seed, effort, note):
        self.random, self.effort, self.note = random.Random(f"{seed} {target}"), effort, note

    def works(self, line):
        self.note.seek(0)
        self.note.write(line.encode() + b"\n")
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
        try:
            use(eval(line))
        except Exception:
            return False
        finally:
            pn.set_num_threads(2)
        return True

    def explore(self, target, signature_of=None):
        """Returns some of the calls that worked."""
        required, optional = parameters_of(signature_of or eval(target))
        line, bases, working = functools.partial(call, target), [], []
        for _ in range(400 * self.effort):
            names = range(self.random.randrange(4)) if required is None else required
            base = {name: self.random.choice(plausible_for(str(name))) for name in names}
            if base not in bases and self.works(line(base)) and len(bases := [*bases, base]) > self.effort:
                break
        working += map(line, bases)
        for each in bases or [base]:
            for name in [*each, *(optional if required is not None else [len(each)])]:
                for value in self.random.sample(WRONG, min(len(WRONG), 15 * self.effort)):
                    if self.works(line(spoiled := {**each, name: value})):
                        working.append(line(spoiled))
        return working

    def explore_layer(self, target):
        """Layers are built in odd ways, given odd inputs, and given odd options once they are built."""
        built = self.explore(target)
        if not built or not isinstance(layer := eval(built[0]), pn.nn.Module):
            return
        calls = [each.removeprefix(built[0]) for each in self.explore(built[0], layer.forward)]
        for _ in range(100 * self.effort if calls else 0):
            name, value = self.random.choice([*vars(layer), "training"]), self.random.choice(WRONG)
            self.works(self.random.choice(built) + self.random.choice(calls))
            if name[0] != "_":
                self.works(f"changed({built[0]}, {name!r}, {value}){self.random.choice(calls)}")


def parameters_of(function):
    """The required and the optional names. None where only the count can be guessed."""
    try:
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in LEFT_OUT]
    except ValueError:
        return None, []
    if any(each.kind in (each.VAR_POSITIONAL, each.POSITIONAL_ONLY) for each in parameters):
        return None, []
    named = [each for each in parameters if each.kind != each.VAR_KEYWORD]
    required = [each.name for each in named if each.default is each.empty or each.name in NEEDED]
    return required, [each.name for each in named if each.name not in required]


def call(target, arguments):
    listed = (value if isinstance(name, int) else f"{name}={value}" for name, value in arguments.items())
    return f"{target}({', '.join(listed)})"


def main(group, seed=0, effort=1):
    warnings.simplefilter("ignore")
    if "asan" not in os.environ.get("LD_PRELOAD", ""):  # which reserves terabytes
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    note = mmap.mmap(-1, 4096)  # the call that a child is making
    for target in (names := targets(group)):
        if not (child := os.fork()):
            explorer = Explorer(target, seed, int(effort), note)
            with contextlib.redirect_stdout(None):
                (explorer.explore_layer if group == "layers" else explorer.explore)(target)
            os._exit(0)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            note.seek(0)
            fate = "hung" if status == -signal.SIGVTALRM else f"ended with status {status}"
            print(note.readline().decode().strip(), fate, flush=True)
    print(len(names), "tried")


if __name__ == "__main__":
    main(*sys.argv[1:])
