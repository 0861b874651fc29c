"""Each tensor op against PyTorch's, forward and backward."""

from typing import Any

from bench.case import Case
from bench.versus_torch import at_sizes, ids, mask, op, unit


def pad(m: Any, x: Any) -> Any:
    return (m.nn.functional if m.__name__ == "torch" else m.functional).pad(x, (1, 2, 3, 4))


def second_derivative(m: Any, x: Any) -> Any:
    grad = m.autograd.grad if m.__name__ == "torch" else m.grad
    return grad((x.tanh() * x).sum(), x, create_graph=True)[0]


def cases(n: int, d: int) -> list[Case]:
    x = (n, d)
    unary = ["exp", "abs", "sin", "cos", "tanh", "sigmoid", "relu"]
    reductions = ["sum", "mean", "var", "std", "max", "min", "amax", "amin", "logsumexp", "softmax"]
    return [
        op("add", lambda m, a, b: a + b, x, x),
        op("add-row", lambda m, a, b: a + b, x, (d,)),
        op("subtract", lambda m, a, b: a - b, x, x),
        op("multiply", lambda m, a, b: a * b, x, x),
        op("multiply-column", lambda m, a, b: a * b, x, (n, 1)),
        op("multiply-number", lambda m, a: a * 0.5, x),
        op("divide", lambda m, a, b: a / b, x, unit(*x)),
        op("negate", lambda m, a: -a, x),
        op("square", lambda m, a: a**2, x),
        op("pow", lambda m, a, b: a**b, unit(*x), x),
        op("log", lambda m, a: a.log(), unit(*x)),
        op("sqrt", lambda m, a: a.sqrt(), unit(*x)),
        *(op(name, lambda m, a, name=name: getattr(a, name)(), x) for name in unary),
        op("clamp", lambda m, a: a.clamp(-1, 1), x),
        op("maximum", lambda m, a, b: m.maximum(a, b), x, x),
        op("minimum", lambda m, a, b: m.minimum(a, b), x, x),
        op("where", lambda m, c, a, b: m.where(c, a, b), mask(*x), x, x),
        op("masked_fill", lambda m, a, c: a.masked_fill(c, 0.0), x, mask(*x)),
        op("compare", lambda m, a, b: a > b, x, x, backward=False),
        op("argmax", lambda m, a: a.argmax(1), x, backward=False),
        *(op(f"{name}-all", lambda m, a, name=name: getattr(a, name)(), x) for name in reductions[:6]),
        *(op(f"{name}-dim0", lambda m, a, name=name: getattr(a, name)(0), x) for name in reductions),
        *(op(f"{name}-dim1", lambda m, a, name=name: getattr(a, name)(1), x) for name in reductions),
        op("matmul", lambda m, a, b: a @ b, x, (d, d)),
        op("matmul-vector", lambda m, a, b: a @ b, x, (d,)),
        op("matmul-batched", lambda m, a, b: a @ b, (n // 8, 32, 64), (n // 8, 64, 32)),
        op("slice", lambda m, a: a[1:, ::2], x),
        op("index", lambda m, a, rows: a[rows], x, ids(n, below=n)),
        op("index-mask", lambda m, a, c: a[c], x, mask(*x)),
        op("gather", lambda m, a, columns: a.gather(1, columns), x, ids(*x, below=d)),
        op("clone", lambda m, a: a.clone(), x),
        op("reshape", lambda m, a: a.reshape(d, n), x),
        op("view", lambda m, a: a.view(-1), x),
        op("flatten", lambda m, a: a.flatten(1), (n, 4, d // 4)),
        op("squeeze", lambda m, a: a.unsqueeze(1).squeeze(1), x),
        op("expand", lambda m, a: a.expand(n, d), (1, d)),
        op("transpose", lambda m, a: a.transpose(0, 1).contiguous(), x),
        op("permute", lambda m, a: a.permute(1, 0, 2).contiguous(), (n, 4, d // 4)),
        op("split", lambda m, a: a.split(d // 4, 1), x),
        op("chunk", lambda m, a: a.chunk(2), x),
        op("cat", lambda m, a, b: m.cat([a, b], 1), x, x),
        op("stack", lambda m, a, b: m.stack([a, b]), x, x),
        op("pad", pad, x),
        op("second-derivative", second_derivative, x),
        op("zeros", lambda m: m.zeros(n, d), backward=False),
        op("rand", lambda m: m.rand(n, d), backward=False),
        op("randn", lambda m: m.randn(n, d), backward=False),
    ]


CASES = at_sizes(cases, small=(32, 64), large=(2048, 1024))
