"""Tree planting in PyTorch and Transformers: the speed to beat.

`authors` trains as the paper's code does: shuffled padded batches, written-out attention in every layer.
`tuned` is what a careful PyTorch user would do: batches of like length, fused AdamW, loss on real tokens only.
"""

import argparse
import json
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet
import torch
from torch import Tensor
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM, PreTrainedModel

SIZES = {"small": {"n_layer": 4, "n_head": 4, "n_embd": 256}, "base": {"n_layer": 12, "n_head": 12, "n_embd": 768}}
PLANTED_LAYERS = 3
LAMBDA = 0.1


class Example(NamedTuple):
    token_ids: Tensor
    position_of_token: Tensor
    teacher: Tensor


def example(row: dict[str, list[int]]) -> Example:
    lengths = torch.tensor(row["word_starts"]).diff()
    n = len(lengths) - 1
    teacher = torch.full((n, n), -torch.inf)
    teacher[tuple(torch.tril_indices(n, n))] = torch.tensor(row["distances"], dtype=torch.float).neg()
    return Example(torch.tensor(row["token_ids"]), torch.repeat_interleave(lengths), teacher.softmax(1))


def collate(examples: Sequence[Example]) -> tuple[Tensor, ...]:
    tokens, words = max(len(e.token_ids) for e in examples), max(len(e.teacher) for e in examples)
    ids = torch.zeros(len(examples), tokens, dtype=torch.long)
    labels = torch.full_like(ids, -100)
    queries, keys = torch.zeros(2, len(examples), words, tokens - 1)
    teacher = torch.zeros(len(examples), words, words)
    for b, (token_ids, position_of_token, target) in enumerate(examples):
        at = torch.arange(len(token_ids) - 1)
        ids[b, : len(token_ids)] = labels[b, : len(token_ids)] = token_ids
        queries[b, position_of_token[1:] - 1, at] = 1
        keys[b, position_of_token[:-1], at] = 1
        teacher[b, : len(target), : len(target)] = target
    return ids[:, :-1], labels[:, 1:], queries, keys, teacher


def pooled_attention_loss(attentions: Sequence[Tensor], queries: Tensor, keys: Tensor, teacher: Tensor) -> Tensor:
    mean = torch.stack([attention.float() for attention in attentions]).mean(2).mean(0)  # [batch, query, key]
    pooled = (queries @ mean @ keys.mT).tril()
    pooled = pooled / pooled.sum(-1, keepdim=True).clamp_min(1e-30)
    divergence = torch.xlogy(teacher, teacher) - teacher * pooled.clamp_min(1e-30).log()
    return divergence.sum() / (teacher.sum(-1) > 0).sum()


def new_model(backbone: str, size: str, tuned: bool) -> PreTrainedModel:
    """Both have Espalier's shapes, and write their attention out, which Transformers does for all layers or none."""
    config = GPT2Config(**SIZES[size], attn_implementation="eager")
    if tuned:
        config.activation_function = "gelu_pytorch_tanh"
    if backbone == "gpt2":
        return GPT2LMHeadModel(config)
    shape = {"hidden_size": config.n_embd, "num_hidden_layers": config.n_layer, "num_attention_heads": config.n_head}
    shape |= {"intermediate_size": -(-8 * config.n_embd // 192) * 64, "vocab_size": config.vocab_size}
    return LlamaForCausalLM(LlamaConfig(**shape, tie_word_embeddings=True, attn_implementation="eager"))


def measure(
    dataset: Path,
    recipe: str,
    backbone: str,
    size: str,
    batch_size: int,
    steps: int,
    bf16: bool,
    device: str,
    profile: Path | None,
) -> dict[str, float | None]:
    """Times `steps` steps after a warm-up, on a dataset that has GPT-2's tokenizer."""
    tuned = recipe == "tuned"
    rows = pyarrow.parquet.read_table(dataset / "train", columns=["token_ids", "word_starts", "distances"])
    drawn = random.Random(0).sample(range(len(rows)), batch_size * (steps + 1))
    examples = [example(row) for row in rows.take(drawn).to_pylist()]
    if tuned:
        examples[batch_size:] = sorted(examples[batch_size:], key=lambda e: len(e.token_ids))
    model = new_model(backbone, size, tuned).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, weight_decay=0, fused=tuned or None)

    def train(step: int) -> int:
        batch = examples[step * batch_size : (step + 1) * batch_size]
        ids, labels, queries, keys, teacher = (tensor.to(device) for tensor in collate(batch))
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=bf16):
            out = model.base_model(ids, output_attentions=True, use_cache=False)
            keep = labels >= 0 if tuned else torch.ones_like(labels, dtype=torch.bool)
            logits = model.lm_head(out.last_hidden_state[keep])
        loss = torch.nn.functional.cross_entropy(logits.float(), labels[keep])
        (loss + LAMBDA * pooled_attention_loss(out.attentions[-PLANTED_LAYERS:], queries, keys, teacher)).backward()
        optimizer.step()
        optimizer.zero_grad()
        return int((labels >= 0).sum())

    # A GPU loads kernels and takes memory for each new shape.
    for step in range(1 if device == "cpu" else steps + 1):
        train(step)
    start = time.perf_counter()
    rate = sum(map(train, range(1, steps + 1))) / (time.perf_counter() - start)
    if profile:
        with torch.profiler.profile() as trace:
            for step in (1 + steps * sixths // 6 for sixths in (1, 3, 5)):
                train(step)
        trace.export_chrome_trace(str(profile))
    return {"rate": rate, "peak_gpu_bytes": torch.cuda.max_memory_reserved(device) if "cuda" in device else None}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--recipe", choices=["authors", "tuned"], default="authors")
    parser.add_argument("--backbone", choices=["gpt2", "llama"], default="gpt2")
    parser.add_argument("--size", choices=SIZES, default="base")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--profile", type=Path, help="where a trace of three more steps goes")
    print(json.dumps(measure(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
