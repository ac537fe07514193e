"""Writes smollm2_reference.json from the published implementation, in f32 on the CPU.

It needs transformers and PyTorch, which the tests themselves do not.
"""

import json
from pathlib import Path

import torch
import transformers

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 32
SAMPLES = 24
PROMPTS = {
    "short": "Why is the sky blue?",
    "long": "".join(f"On day {day} we walked {day * 7 % 23} miles. " for day in range(1, 25))
    + "Write a story about this journey through Zürich.",
}


def reference(model, tokenizer, prompt):
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}],
        add_generation_prompt=True,
        return_tensors="pt",
        return_dict=True,
    )
    output = model.generate(
        **chat,
        max_new_tokens=STEPS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    logits = torch.cat(output.logits)
    tokens = output.sequences[0, -STEPS:].tolist()
    assert len(logits) == STEPS, "the answer ended early"
    spread = torch.linspace(0, logits.shape[1] - 1, SAMPLES).long().tolist()
    sampled = sorted({*spread, *tokens[:8]})
    return {
        "text": prompt,
        "prompt": chat["input_ids"][0].tolist(),
        "answer": tokenizer.decode(tokens),
        "tokens": tokens,
        "logits_of": sampled,
        "logits": [[round(logit, 4) for logit in step] for step in logits[:, sampled].tolist()],
    }


def main():
    model = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY)
    entries = {
        "made_by": f"transformers {transformers.__version__}, torch {torch.__version__}",
        **{name: reference(model, tokenizer, prompt) for name, prompt in PROMPTS.items()},
    }
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    Path(__file__).with_name("smollm2_reference.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
