"""Files that our own writer would never produce."""

import copy
import json

import safetensors
import safetensors.numpy
from hypothesis import strategies as st

json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 9) | st.integers() | st.floats() | st.text("ab0._", max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["dict", "tuple", "array"]), inner, max_size=1)
    ),
    max_leaves=4,
)


def take_apart(path, kind):
    with safetensors.safe_open(path, "numpy") as file:
        return safetensors.numpy.load_file(path), json.loads(file.metadata()[f"pyneural.{kind}"])


def forge(path, arrays, kind, description):
    safetensors.numpy.save_file(arrays, path, {"pyneural.version": "1", f"pyneural.{kind}": json.dumps(description)})


def places(node):
    for key in sorted(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@st.composite
def mutated(draw, document, values):
    """A copy of a JSON document with one part, at any depth, replaced or removed."""
    document = copy.deepcopy(document)
    choices = list(places(document))
    node, key = choices[draw(st.integers(0, len(choices) - 1))]
    if draw(st.integers(0, 4)):
        node[key] = draw(values)
    else:
        del node[key]
    return document
