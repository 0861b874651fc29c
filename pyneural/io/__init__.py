"""Models and plain state in safetensors files."""

from pyneural.io.models import load, save
from pyneural.io.state import load_state, save_state

__all__ = ["load", "load_state", "save", "save_state"]
