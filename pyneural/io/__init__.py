"""Models and plain state in safetensors files."""

from pyneural.io.state import load_state, save_state

__all__ = ["load_state", "save_state"]
