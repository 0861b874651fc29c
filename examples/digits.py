"""Trains a small network on the 1,797 handwritten digits that come with scikit-learn. Nothing is downloaded."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import pyneural as pn
from pyneural import nn


def main() -> float:
    pixels, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(pixels / 16, labels, stratify=labels, random_state=0)

    pn.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 100), nn.ReLU(), nn.Linear(100, 100), nn.ReLU(), nn.Linear(100, 10))
    history = pn.fit(model, x, y, loss=nn.CrossEntropyLoss(label_smoothing=0.1), epochs=40)
    print(f"Trained on {len(x)} images; the loss went from {history['loss'][0]:.2f} to {history['loss'][-1]:.2f}.")

    print("Predicted:", pn.predict(model, x_test[:20]).argmax(1))
    print("True:     ", y_test[:20])
    accuracy = pn.evaluate(model, x_test, y_test, metrics=["accuracy"])["accuracy"]
    print(f"Test accuracy: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
