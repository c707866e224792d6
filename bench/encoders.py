"""Encoders' states by Transformers: `encoders.py FOLDER` writes the tiny fixtures, and with MODELs those models' states."""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, AutoTokenizer, PreTrainedTokenizerFast

LINES = ["The keys to the cabinet are here.", "Go!", "猫が寝る。"]
SHAPE = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def expected(model: Any, ids: list[list[int]]) -> str:
    with torch.no_grad():
        states = torch.cat([model.eval()(torch.tensor([own])).last_hidden_state[0] for own in ids])
    return json.dumps({"ids": ids, "states": states.double().round(decimals=6).tolist()}) + "\n"


def uncased_tokenizer() -> PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    special = ["[UNK]", "[PAD]", "[CLS]", "[SEP]"]
    text = "the a that who is are was were , . xabcdefghijklmnopqrstuvwxyz b c d e f g h i j k l m n o p q r s t u v w x y z"
    tokenizer.train_from_iterator(
        [text] + 9 * [text[:34]], trainers.WordPieceTrainer(vocab_size=76, special_tokens=special)
    )
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def write_fixtures(folder: Path) -> None:
    """Each has a head and a prefix, as pretrained models do, and a window that sentences outgrow."""
    torch.manual_seed(0)
    for family in ("bert", "roberta"):
        tokenizer, own = uncased_tokenizer(), folder / family
        config = AutoConfig.for_model(family, vocab_size=len(tokenizer), max_position_embeddings=32, **SHAPE)
        model = AutoModelForMaskedLM.from_config(config)
        for parameter in model.parameters():
            parameter.data.add_(0.1 * torch.randn_like(parameter))
        model.to(torch.bfloat16).save_pretrained(own)
        tokenizer.save_pretrained(own)
        (own / "tokenizer.json").write_text(json.dumps(json.loads((own / "tokenizer.json").read_text())) + "\n")
        ids = [[2, *tokenizer.encode(line), 3] for line in LINES]
        (own / "expected.json").write_text(expected(AutoModel.from_pretrained(own, dtype=torch.float32), ids))


def main() -> None:
    folder, *names = sys.argv[1:]
    if not names:
        write_fixtures(Path(folder))
    for name in names:
        states = expected(AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)(LINES).input_ids)
        Path(folder, name.replace("/", "--") + ".json").write_text(states)


if __name__ == "__main__":
    main()
