"""Gradients: when they are recorded, how to ask for them, and ops of a user's own."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor, is_grad_enabled

__all__ = ["Function", "enable_grad", "grad", "gradcheck", "is_grad_enabled", "no_grad"]


Decorated = TypeVar("Decorated", bound=Callable[..., Any])


class _GradMode:
    _records: ClassVar[bool]
    _earlier: list[bool]

    @overload
    def __new__(cls) -> "_GradMode": ...
    @overload
    def __new__(cls, function: Decorated) -> Decorated: ...  # type: ignore[misc]
    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        """The function is given where it decorates without brackets."""
        mode = super().__new__(cls)
        mode._earlier = []
        return mode if function is None else mode(function)

    def __enter__(self) -> None:
        self._earlier.append(is_grad_enabled())
        _core.set_grad_enabled(self._records)

    def __exit__(self, *error: object) -> None:
        _core.set_grad_enabled(self._earlier.pop())

    def __call__(self, function: Decorated) -> Decorated:
        if not callable(function):
            raise TypeError(f"{type(self).__name__} takes no options, and decorates functions; got {function!r}")

        def calling(*args: Any, **kwargs: Any) -> Any:
            with type(self)():  # one for each call, since calls may come from several threads
                return function(*args, **kwargs)

        def generating(*args: Any, **kwargs: Any) -> Any:
            """The mode holds while the generator runs, and not while its caller does."""
            generator = function(*args, **kwargs)
            resume, message = generator.send, None
            while True:
                try:
                    with type(self)():
                        item = resume(message)
                except StopIteration as end:
                    return end.value
                try:
                    resume, message = generator.send, (yield item)
                except BaseException as error:
                    resume, message = generator.throw, error

        wrapper = generating if inspect.isgeneratorfunction(function) else calling
        return cast(Decorated, functools.wraps(function)(wrapper))


class no_grad(_GradMode):
    """A `with` block or decorator in which this thread records no gradients."""

    _records = False


class enable_grad(_GradMode):
    """Records gradients again, inside `no_grad`, `predict` or `evaluate`."""

    _records = True


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: TensorLike = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs' sum for each input. It touches no `.grad`."""
    roots, targets = _as_tuple(outputs), (inputs,) if isinstance(inputs, Tensor) else tuple(inputs)
    seeds = (None,) * len(roots) if grad_outputs is None else _as_tuple(grad_outputs)
    results = _core.gradients(
        roots, seeds, targets, create_graph if retain_graph is None else retain_graph, create_graph
    )
    for index, (target, result) in enumerate(zip(targets, results, strict=True)):
        if result is None and materialize_grads:
            results[index] = _core.empty(target.shape, target.dtype).zero_().requires_grad_(create_graph)
        elif result is None and not allow_unused:
            raise RuntimeError(f"grad: the outputs do not depend on input {index}; pass allow_unused=True to get None")
    return tuple(results)


class Context:
    """Carries what a `Function`'s backward needs from its forward, in attributes of any name."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *arrays: Any) -> None:
        """Keeps the arrays as `saved_tensors`."""
        self.saved_tensors = arrays


class Function:
    """An op of your own, on NumPy arrays. Give it a static `forward` and `backward`, and call `apply`."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]

    @classmethod
    def apply(cls, *inputs: Any) -> Any:
        """Runs `forward(ctx, *arrays)` on copies of the inputs, and records `backward(ctx, *gradients)`."""
        tensors = [value if isinstance(value, Tensor) else None for value in inputs]
        is_wide = any(tensor is not None and tensor.dtype == np.float64 for tensor in tensors)
        dtype = np.float64 if is_wide else np.float32
        ctx = Context(tuple(tensor is not None and tensor.requires_grad for tensor in tensors))
        result = cls.forward(ctx, *(np.array(x) if isinstance(x, Tensor | np.ndarray) else x for x in inputs))
        outputs = [_core.copy_of(array, dtype) for array in (result if isinstance(result, tuple) else (result,))]
        shapes = [output.shape for output in outputs]
        forms = [(x.shape, x.dtype) if x is not None and x.requires_grad else None for x in tensors]

        def differentiate(gradients: list[NDArray[Any] | None]) -> list[Tensor | None]:
            given = (np.zeros(shape, dtype) if g is None else g for g, shape in zip(gradients, shapes, strict=True))
            return cls._checked_gradients(cls.backward(ctx, *given), forms)

        outputs = _core.record_function(cls.__name__, outputs, tensors, differentiate)
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]

    @classmethod
    def _checked_gradients(cls, result: Any, forms: list[tuple[tuple[int, ...], Any] | None]) -> list[Tensor | None]:
        gradients = result if isinstance(result, tuple) else (result,)
        # An optional input that was left out may have its None.
        if len(gradients) < len(forms) or any(gradient is not None for gradient in gradients[len(forms) :]):
            raise ValueError(f"{cls.__name__}.backward gave {len(gradients)} gradients for {len(forms)} inputs")
        checked: list[Tensor | None] = []
        for index, (gradient, form) in enumerate(zip(gradients, forms, strict=False)):
            if form and gradient is not None and np.shape(gradient) != form[0]:
                raise ValueError(
                    f"{cls.__name__}.backward gave shape {np.shape(gradient)} for input {index} of shape {form[0]}"
                )
            checked.append(_core.copy_of(gradient, form[1]) if form and gradient is not None else None)
        return checked


class GradcheckError(RuntimeError):
    """A gradient differs from its central difference."""


@enable_grad()
def gradcheck(
    function: Callable[..., Any], inputs: Any, *, eps: float = 1e-6, atol: float = 1e-5, rtol: float = 1e-3
) -> bool:
    """Compares the gradients of `function(*inputs)` with central differences in float64. True, or an error.

    It checks the tensors that require grad or, if none does, all of them.
    """
    given = _as_tuple(inputs)
    if not any(isinstance(value, Tensor) for value in given):
        given = tuple(
            _core.copy_of(x, np.float64) if np.asarray(x).dtype.kind == "f" and np.ndim(x) else x for x in given
        )
    tensors = [index for index, value in enumerate(given) if isinstance(value, Tensor)]
    checked = [index for index in tensors if given[index].requires_grad] or tensors
    if not checked:
        raise ValueError("gradcheck: no input is a Tensor or an array of floats")
    # A float64 leaf is used as it is, since the function may reach it another way, as a layer does its weights.
    arguments = list(given)
    for index in tensors:
        x = given[index]
        if not (x.dtype == np.float64 and x.is_leaf and x.requires_grad and x.numpy().flags.writeable):
            arguments[index] = _core.copy_of(x, np.float64).requires_grad_(index in checked)

    def evaluate() -> Tensor:
        outputs = [y.reshape(-1) for y in _as_tuple(function(*arguments)) if isinstance(y, Tensor)]
        return _core.cat(outputs)

    for index in checked:
        x = arguments[index]
        recorded, measured = _jacobian(evaluate(), x), _central_differences(evaluate, x, eps)
        excess = np.nan_to_num(np.abs(recorded - measured) - atol - rtol * np.abs(measured), nan=np.inf)
        if (excess > 0).any():
            worst = tuple(int(i) for i in np.unravel_index(excess.argmax(), excess.shape))
            raise GradcheckError(
                f"gradcheck: input {index}, element {worst[1:]}, output element {worst[0]}: "
                f"the gradient is {recorded[worst]:.6g} but the central difference is {measured[worst]:.6g}"
            )
    return True


def _jacobian(y: Tensor, x: Tensor) -> NDArray[np.float64]:
    rows = np.zeros((len(y), *x.shape))
    for row in range(len(y) if y.requires_grad else 0):
        rows[row] = grad(y[row], x, retain_graph=True, materialize_grads=True)[0].numpy()
    return rows


def _central_differences(evaluate: Callable[[], Tensor], x: Tensor, eps: float) -> NDArray[np.float64]:
    values, rows = x.numpy(), np.zeros((len(evaluate()), *x.shape))
    for place in np.ndindex(*x.shape):
        middle = values[place]
        try:
            values[place] = middle + eps
            above = np.array(evaluate())
            values[place] = middle - eps
            rows[(slice(None), *place)] = (above - np.array(evaluate())) / (2 * eps)
        finally:
            values[place] = middle
    return rows
