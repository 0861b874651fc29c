"""GPT-2 from pyneural's layers: loads published weights and continues a prompt.

Needs `pip install huggingface_hub tokenizers`. The default model is a download of 350 MB.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import pyneural as pn
from pyneural import nn

# The published names, and ours.
NAMES = {
    "transformer.": "",
    "wte.": "tokens.",
    "wpe.": "positions.",
    "ln_f.": "blocks.norm.",
    "ln_": "norm",
    "attn.c_attn.": "self_attn.in_proj_",
    "attn.c_proj": "self_attn.out_proj",
    "mlp.c_fc": "linear1",
    "mlp.c_proj": "linear2",
    "h.": "blocks.layers.",
}


class GPT2(nn.Module):
    def __init__(self, vocabulary: int, context: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(context, width)
        block = nn.TransformerEncoderLayer(
            width, heads, 4 * width, activation=nn.GELU("tanh"), batch_first=True, norm_first=True
        )
        self.blocks = nn.TransformerEncoder(block, depth, norm=nn.LayerNorm(width))

    def forward(self, ids: np.ndarray) -> pn.Tensor:
        x = self.tokens(ids) + self.positions(np.arange(ids.shape[1]))
        return self.blocks(x, is_causal=True) @ self.tokens.weight.T


def load(name: str) -> tuple[GPT2, Tokenizer]:
    """`name` is a model on Hugging Face, or a folder that holds its files."""
    files = ["config.json", "model.safetensors", "tokenizer.json"]
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=files))
    config = json.loads((folder / "config.json").read_text("utf-8"))
    model = GPT2(*(config[key] for key in ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer")))
    state = {}
    for key, value in pn.load_state(folder / "model.safetensors").items():
        if not key.endswith((".attn.bias", ".attn.masked_bias")):  # stored causal masks
            is_linear = ".c_" in key  # published as (in, out)
            for theirs, ours in NAMES.items():
                key = key.replace(theirs, ours)
            state[key] = value.T if is_linear else value
    model.load_state_dict(state)
    return model, Tokenizer.from_file(str(folder / "tokenizer.json"))


def continue_text(model: GPT2, tokenizer: Tokenizer, prompt: str, tokens: int) -> str:
    ids = tokenizer.encode(prompt).ids
    for _ in range(tokens):
        ids.append(int(pn.predict(model, np.array([ids]))[0, -1].argmax()))
    return tokenizer.decode(ids)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a new language is")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=20)
    args = parser.parse_args()
    print(continue_text(*load(args.model), args.prompt, args.tokens))
