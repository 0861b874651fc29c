from real_data import FASHION_MNIST, needs_fashion_mnist

from examples import digits, mnist


def test_digits():
    assert digits.main() >= 0.96


@needs_fashion_mnist
def test_mnist_on_all_of_fashion_mnist():
    assert mnist.main(str(FASHION_MNIST)) >= 0.87
