import numpy as np
import pytest
import torch

import pyneural as pn


@pytest.mark.slow
def test_published_weights_give_pytorchs_logits_and_text():
    transformers = pytest.importorskip("transformers")
    from examples import gpt2

    name, prompt = "distilbert/distilgpt2", "The best way to learn a new language is"
    (ours, tokenizer), theirs = gpt2.load(name), transformers.GPT2LMHeadModel.from_pretrained(name).eval()
    ids = np.array([tokenizer.encode(np.linalg.svd.__doc__).ids[:300]]).reshape(2, 150)
    with torch.no_grad():
        assert np.abs(pn.predict(ours, ids) - theirs(torch.tensor(ids)).logits.numpy()).max() < 1e-3
    expected = theirs.generate(torch.tensor([tokenizer.encode(prompt).ids]), max_new_tokens=8, do_sample=False)
    assert gpt2.continue_text(ours, tokenizer, prompt, 8) == tokenizer.decode(expected[0].tolist())
