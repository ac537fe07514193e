"""Writes tiny_reference.json from the published implementations, in f32 on the CPU.

It needs transformers and PyTorch, which the tests themselves do not.
"""

import json
import tempfile
from pathlib import Path

import tiny_models
import torch
import transformers

STEPS = 6


@torch.no_grad()
def reference(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    tokens, logits = [], []
    for _ in range(STEPS):
        last = model(torch.tensor([tiny_models.PROMPT + tokens])).logits[0, -1]
        best, second = last.topk(2).values
        assert best - second > 0.002, "rounding could change the greedy token"
        tokens.append(last.argmax().item())
        logits.append([round(logit, 4) for logit in last[tiny_models.SAMPLED].tolist()])
    return {"tokens": tokens, "logits": logits}


def main():
    entries = {"made_by": f"transformers {transformers.__version__}, torch {torch.__version__}"}
    for name in tiny_models.CONFIGS:
        with tempfile.TemporaryDirectory() as folder:
            entries[name] = reference(tiny_models.write_folder(Path(folder), name))
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    tiny_models.REFERENCE_FILE.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
