"""Training, evaluating and listing."""

import json
from pathlib import Path

import pytest

import espalier


def test_a_second_call_trains_nothing_and_the_list_has_the_run(planted, rnng):
    weights = Path(planted.name, "model.safetensors")
    written = weights.stat().st_mtime_ns
    same = {"tokenizer": "bpe:300", "train_words": 3000, "steps": 3, "sample": 6, "name": "planted"}
    again = espalier.train("tpt", corpus="sample", lam=0.1, pre_split=False, no_start_token=False, **same)
    assert (again.name, weights.stat().st_mtime_ns) == (planted.name, written)
    listed = espalier.runs("outputs").set_index("name").loc["planted"]
    assert (listed["lambda"], listed.state, Path(listed.folder).resolve()) == (0.1, "finished", Path(planted.name))
    assert listed.dev_perplexity > 1
    assert len(espalier.runs("nowhere")) == 0


def test_scores_are_those_of_the_command(planted, command, work):
    (work / "pairs.csv").write_text(
        "good,bad,kind\nthe pilot waits,the pilot wait,x\nthieves swim,thieves swims,y\na,b,y\n"
    )
    suites = work / "data/raw/sample/syntaxgym"
    scores = planted.evaluate(syntaxgym=suites, pairs="pairs.csv", split="dev", sample=12)
    flags = ["--syntaxgym", suites, "--pairs=pairs.csv", "--split=dev", "--sample=12", "--json"]
    theirs = json.loads(command("evaluate", planted.name, *flags, program="espalier-trainer").stdout)
    headline = scores[scores.level == "all"].set_index("measure")
    assert list(headline.index) == ["dev perplexity", "dev attention loss", "SyntaxGym", "Pairs, pairs"]
    gym = theirs["syntaxgym"]
    assert list(headline.loc["SyntaxGym", ["value", "low", "high", "chance"]]) == [
        gym["score"],
        *gym["interval"],
        gym["chance"],
    ]
    assert scores[scores.level == "suite"].set_index("name").value.to_dict() == gym["suites"]
    assert headline.value["Pairs, pairs"] == theirs["pairs"]["pairs"]["accuracy"]
    assert headline.value["dev perplexity"] == theirs["perplexity"]
    assert list(scores[scores.level == "kind"].name) == ["x", "y"]
    assert all("synthetic" in notes for notes in scores.notes) and "a sample" in headline.notes["SyntaxGym"]


@pytest.mark.parametrize("family", ["rnng", "parser"])
def test_with_no_items_a_run_is_measured_on_its_dev_split(family, request):
    model = request.getfixturevalue(family)
    scores = model.evaluate(sample=6, stop="sound" if family == "rnng" else None).set_index("measure").value
    stored = [json.loads(path.read_text()) for path in Path(model.name).glob("eval/*-dev-*/*.json")]
    results = [one["result"] for one in stored if "result" in one]
    if family == "rnng":
        assert [scores["dev perplexity"], scores["dev bracket F1"]] == [
            results[0]["perplexity"],
            results[0]["parsing"]["f1"],
        ]
    else:
        assert scores["dev LAS, with the treebank's words"] == results[0]["with_treebank_words"]["las"]
