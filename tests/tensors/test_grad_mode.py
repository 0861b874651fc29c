"""`no_grad` and `enable_grad` as blocks and decorators."""

import pytest

import pyneural as pn


def test_a_generator_runs_in_the_mode_and_its_caller_does_not():
    seen = []

    @pn.no_grad()
    def generate():
        try:
            seen.append((yield pn.is_grad_enabled()))
            yield
        except KeyError:
            seen.append(pn.is_grad_enabled())
        return "done"

    generator = generate()
    assert next(generator) is False and pn.is_grad_enabled()
    generator.send("sent")
    with pytest.raises(StopIteration, match="done"):
        generator.throw(KeyError())
    assert seen == ["sent", False] and pn.is_grad_enabled()


def test_one_block_can_be_entered_again_and_inside_itself():
    block = pn.no_grad()
    for _ in range(2):
        with block, block:
            assert not pn.is_grad_enabled() and pn.enable_grad()(pn.is_grad_enabled)()
        assert pn.is_grad_enabled()


def test_it_decorates_without_brackets_and_takes_no_flag():
    assert pn.no_grad(pn.is_grad_enabled)() is False
    with pytest.raises(TypeError, match="no options"):
        pn.enable_grad(False)


def test_a_function_may_return_none_for_an_input_that_was_left_out():
    class Scale(pn.Function):
        @staticmethod
        def forward(ctx, x, factor=2):
            ctx.factor = factor
            return x * factor

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.factor, None

    x = pn.ones(1, requires_grad=True)
    assert pn.grad(Scale.apply(x), x)[0].item() == 2
