"""Tiny random models of each family, saved by Transformers, and the surprisals that Transformers gives for any model.

Run alone, it writes them into a folder, which is how trainer/tests/fixtures/transformers was made.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

LINES = ["The keys to the cabinet are here.", "In 1987 the café sold 42 naïve 猫 to us!", "Go"]
SHAPE = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA_3 = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
# Each has its model type, its tokenizer and its own settings.
FAMILIES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "llama": ("llama", "sentencepiece", {"num_key_value_heads": 2, "tie_word_embeddings": False}),
    "llama3": (
        "llama",
        "metaspace",
        {
            "num_key_value_heads": 1,
            "head_dim": 8,
            "tie_word_embeddings": True,
            "attention_bias": True,
            "mlp_bias": True,
            "rope_parameters": LLAMA_3 | {"original_max_position_embeddings": 32},
        },
    ),
    "qwen2": ("qwen2", "digits", {"num_key_value_heads": 2, "tie_word_embeddings": True}),
    "qwen3": ("qwen3", "digits", {"num_key_value_heads": 2, "head_dim": 8, "rms_norm_eps": 1e-2}),
    "neox": ("gpt_neox", "digits", {"num_attention_heads": 2, "rotary_pct": 0.5}),
}


def tokenizer_of(kind: str) -> PreTrainedTokenizerFast:
    """`digits` is byte-level and has no start token. The others mark spaces as SentencePiece, and fall back on bytes."""
    text = ["The keys to the cabinet are here. In the end he sold 1987 to us"]
    if kind == "digits":
        tokenizer, special = Tokenizer(models.BPE()), {"eos_token": "<|endoftext|>"}
        bytes_ = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(r"\d"), "isolated"), bytes_])
        trainer = trainers.BpeTrainer(vocab_size=280, initial_alphabet=bytes_.alphabet(), show_progress=False)
        tokenizer.train_from_iterator(text, trainer)
        return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    trained.train_from_iterator(text, trainers.BpeTrainer(vocab_size=300, special_tokens=fallback, show_progress=False))
    learnt = json.loads(trained.to_str())["model"]
    tokenizer = Tokenizer(models.BPE(learnt["vocab"], [tuple(pair) for pair in learnt["merges"]], byte_fallback=True))
    if kind == "metaspace":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


def surprisals(model: Any, tokenizer: Any) -> dict[str, list[float]]:
    """Of the words of `LINES`, each of which is tokenized whole, without the boundary correction and with it."""
    spellings = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    spaced = torch.zeros(model.config.vocab_size, dtype=torch.bool)
    spaced[: len(spellings)] = torch.tensor([spelling[0] in "Ġ▁" for spelling in spellings])
    start = tokenizer.eos_token_id if tokenizer.bos_token is None else tokenizer.bos_token_id
    found: dict[str, list[float]] = {"plain": [], "corrected": []}
    for line in LINES:
        ids = tokenizer.encode(line, add_special_tokens=False)
        with torch.no_grad():
            bits = -model(torch.tensor([[start, *ids]])).logits[0].double().log_softmax(1) / math.log(2)
        starts = [at for at, token in enumerate(ids) if at == 0 or spaced[token]]
        for first, end in zip(starts, [*starts[1:], len(ids)], strict=True):
            before, after = (spaced if spaced[ids[first]] else ~spaced).clone(), spaced.clone()
            # Rows that pad the vocabulary are no tokens.
            before[len(spellings) :] = False
            before[tokenizer.eos_token_id] = after[tokenizer.eos_token_id] = True
            plain = sum(float(bits[at, ids[at]]) for at in range(first, end))
            found["plain"].append(plain)
            found["corrected"].append(
                plain + math.log2((2 ** -bits[first, before]).sum() / (2 ** -bits[end, after]).sum())
            )
    return found


def write(folder: Path) -> None:
    """The weights are in bf16, and Llama's and Qwen3's in shards."""
    torch.manual_seed(0)
    for name, (model_type, kind, settings) in FAMILIES.items():
        tokenizer = tokenizer_of(kind)
        usual = SHAPE | {"vocab_size": len(tokenizer) + 3, "max_position_embeddings": 128, "eos_token_id": 0}
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **(usual | settings)))
        for parameter in model.parameters():
            parameter.data.add_(0.3 * torch.randn_like(parameter))
        model.to(torch.bfloat16).save_pretrained(
            folder / name, max_shard_size="15KB" if name in ("llama", "qwen3") else "1GB"
        )
        (folder / name / "generation_config.json").unlink()
        tokenizer.save_pretrained(folder / name)
        # A line for each token would make the fixtures ten times as long.
        saved = folder / name / "tokenizer.json"
        saved.write_text(json.dumps(json.loads(saved.read_text()), ensure_ascii=False) + "\n")
        expected = surprisals(AutoModelForCausalLM.from_pretrained(folder / name, dtype=torch.float32), tokenizer)
        (folder / name / "expected.json").write_text(json.dumps({"lines": LINES} | expected) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
