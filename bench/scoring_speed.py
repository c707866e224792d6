"""Times GPT-2 and a Llama on SyntaxGym's suites beside minicons, in f32. Use a quiet machine."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import pyarrow.parquet
from minicons.scorer import IncrementalLMScorer

from programs import best_in_turns, run

MODELS, BATCH_SIZE = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"), 32


def sentences(folder: Path) -> list[str]:
    suites = [json.loads(path.read_text(encoding="utf-8-sig")) for path in folder.glob("*.json")]
    suites.sort(key=lambda suite: str(suite["meta"]["name"]))
    conditions = [condition for suite in suites for item in suite["items"] for condition in item["conditions"]]
    return [" ".join(word for region in one["regions"] for word in region["content"].split()) for one in conditions]


def minicons_bits(scorer: IncrementalLMScorer, texts: list[str]) -> float:
    batches = (texts[first : first + BATCH_SIZE] for first in range(0, len(texts), BATCH_SIZE))
    scored = (scorer.token_score(batch, surprisal=True, base_two=True, bos_token=True) for batch in batches)
    return float(sum(surprisal for batch in scored for tokens in batch for _, surprisal in tokens))


def side_by_side(programs: Path, suites: Path, texts: list[str], model: str) -> None:
    # Loading is left out of minicons' time, and not of Espalier's.
    scorer, bits = IncrementalLMScorer(model, "cpu"), {}
    # Transformers keeps the precision that the weights were saved in.
    scorer.model.float()

    def espalier() -> float:
        with tempfile.TemporaryDirectory() as out:
            start, flags = time.perf_counter(), ["--syntaxgym", str(suites), "--device", "cpu", "--out", out]
            run(programs / "espalier-trainer", "evaluate", model, *flags)
            rate = len(texts) / (time.perf_counter() - start)
            regions = pyarrow.parquet.read_table(next(Path(out).glob("eval/*/regions.parquet")))
        bits["Espalier"] = sum(regions["surprisal"].drop_null().to_pylist())
        return rate

    def minicons() -> float:
        start = time.perf_counter()
        bits["minicons"] = minicons_bits(scorer, texts)
        return len(texts) / (time.perf_counter() - start)

    ours, theirs = best_in_turns(espalier, minicons)
    print(f"{model} on {len(texts)} sentences of {suites.name}, cpu")
    print(f"  Espalier          {ours:9.1f} sentences/s   {bits['Espalier']:.0f} bits in all")
    print(
        f"  minicons          {theirs:9.1f} sentences/s   {bits['minicons']:.0f}; Espalier is {ours / theirs:.2f} times that"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path)
    parser.add_argument("suites", type=Path)
    arguments = parser.parse_args()
    if not (texts := sentences(arguments.suites)):
        print(f"Scoring is not timed, since there are no suites in {arguments.suites}. Name them with SYNTAXGYM=.")
        return
    for model in MODELS:
        side_by_side(arguments.programs, arguments.suites, texts, model)


if __name__ == "__main__":
    main()
