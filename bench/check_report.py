"""Checks a report of 100 runs with awkward names in headless Chromium, and a run's events with TensorBoard's reader."""

import json
import math
import shutil
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from playwright.sync_api import Page, sync_playwright
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from programs import run

RUNS = 100
CORPUS, RUN = "<script>alert(1)<script> 50%_& 木 עץ", "<img src=x onerror=alert(1)> 50%_&"
WORDS = ["<script>alert(1)</script>", "50%_&", "日本語の長い単語", "שלום", "עולם", '"x"', "]]>", "."]
PHONE_PIXELS, A4_PIXELS = 360, 718

CUT_TEXTS = """[...document.querySelectorAll('svg text')].filter(text => {
    const own = text.getBoundingClientRect(), all = text.ownerSVGElement.getBoundingClientRect();
    return own.left < all.left - 2 || own.right > all.right + 2 || own.top < all.top - 2 || own.bottom > all.bottom + 2;
}).map(text => text.textContent)"""


def require(holds: object, fault: str) -> None:
    if not holds:
        sys.exit(fault)


def train(pipeline: Path, trainer: Path, scratch: Path) -> Path:
    lines = (f"{at}\t{word}\t_\tX\t_\t_\t{at - 1}\tdep\t_\t_\n" for at, word in enumerate(WORDS, 1))
    sentence, corpus, dataset = "".join(lines) + "\n", scratch / CORPUS, scratch / "dataset"
    corpus.mkdir()
    for split, count in (("train", 8), ("dev", 2)):
        (corpus / f"{split}.conllu").write_text(sentence * count)
    run(pipeline, "preprocess", corpus, "--structure", "dependency", "--tokenizer", "bpe:270", "--out", dataset)
    run(pipeline, "sample", scratch / "sample")
    for name, weight in (("baseline", "0"), (RUN, "0.05")):
        folder = scratch / "outputs/runs" / name
        run(trainer, "train", "tpt", "--data", dataset, "--out", folder, "--epochs", "3", "--lambda", weight)
        run(
            trainer,
            "evaluate",
            folder,
            "--data",
            dataset,
            "--syntaxgym",
            scratch / "sample/syntaxgym",
            "--sample",
            "12",
        )
    return folder


def imitate_a_sweep(folder: Path) -> None:
    for number in range(2, RUNS):
        copy = shutil.copytree(
            folder, folder.with_name(f"copy {number}"), ignore=shutil.ignore_patterns("*.safetensors")
        )
        described = json.loads((copy / "run.json").read_text())
        described["hash"], described["settings"]["planting"]["lambda"] = f"{number:064}", number / 10
        (copy / "run.json").write_text(json.dumps(described))


def check_events(folder: Path) -> None:
    reader = EventAccumulator(str(folder)).Reload()
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    for tag in ("train/next_word_loss", "train/attention_loss", "train/lr", "dev/next_word_loss"):
        step, field = ("after_step", tag.replace("/", "_")) if tag.startswith("dev") else ("step", tag.split("/")[1])
        expected = [line for line in lines if step in line]
        for event, line in zip(reader.Scalars(tag), expected, strict=True):
            is_same = event.step == line[step] and math.isclose(event.value, line[field], rel_tol=1e-6)
            require(is_same, f"TensorBoard reads {event} for {tag} in {line}")


def check_page(page: Page, report: Path) -> None:
    requests: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    require(len(requests) == 1 and page.locator("script, img").count() == 0, "a user's text has become markup")
    shown = page.text_content("body") or ""
    for text in (f"{RUNS} runs", CORPUS, RUN, *WORDS):
        require(text in shown, f"the page lacks {text}")
    cut = page.evaluate(CUT_TEXTS)
    require(not cut, f"figures cut off {set(cut)}")
    for link in page.evaluate("[...document.querySelectorAll('a')].map(link => link.getAttribute('href'))"):
        require(page.locator(link).count() if link[0] == "#" else (report.parent / link).is_file(), f"{link} is broken")
    for width in (PHONE_PIXELS, A4_PIXELS):
        page.emulate_media(media="print" if width == A4_PIXELS else "screen")
        page.set_viewport_size({"width": width, "height": 800})
        found = page.evaluate("document.documentElement.scrollWidth")
        require(found <= width, f"the page takes {found} pixels of {width}")


def main() -> None:
    pipeline, trainer = (Path(sys.argv[1], f"espalier-{name}") for name in ("pipeline", "trainer"))
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "There is no chromium on the path. Install it.")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = train(pipeline, trainer, Path(scratch))
        check_events(folder)
        imitate_a_sweep(folder)
        usual = Path(run(pipeline, "report", Path(scratch, "outputs"))).parent
        require(len(list(usual.glob("exports/*.svg"))) < RUNS, "the report exports a figure for each run")
        report = Path(run(pipeline, "report", Path(scratch, "outputs"), "--all-figures"))
        figures = [ElementTree.parse(path) for path in report.parent.glob("exports/*.svg")]
        require(any(WORDS[0] in figure.getroot().itertext() for figure in figures), "no SVG file has the words")
        check_page(playwright.chromium.launch(executable_path=chromium).new_page(), report)
    print(f"The report of {RUNS} runs, its {len(figures)} SVG files and the events are sound.")


if __name__ == "__main__":
    main()
