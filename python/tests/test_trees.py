"""Parses, annotations and pictures."""

import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import polars as pl
import pytest

SENTENCES = ["the pilot waits.", "", "these thieves like the judge."]


def drawn_texts(frame):
    images = re.findall(r'base64,([^"]*)"', frame._repr_html_())
    return [[node.text for node in ElementTree.fromstring(base64.b64decode(svg)).iter()] for svg in images]


def test_brackets_are_those_of_the_command(rnng, command, tsv):
    trees = rnng.parse(SENTENCES)
    assert list(trees.sentence_id) == [1, 3]
    assert list(trees.tree) == command("parse", rnng.name, text="\n".join(SENTENCES)).stdout.split("\n")[0:3:2]
    best, theirs = (
        rnng.parse(SENTENCES, best=2),
        tsv(command("parse", rnng.name, "--best=2", text="\n".join(SENTENCES))),
    )
    pd.testing.assert_frame_equal(pd.DataFrame(best[theirs.columns]).astype(theirs.dtypes), theirs, atol=1e-3)
    assert pl.DataFrame(best)["rank"].to_list() == [1, 2, 1, 2]


def test_a_dependency_models_trees_are_conllu(dtg, command):
    expected = command("parse", dtg.name, "--beam=4", "--word-beam=2", text="\n".join(SENTENCES)).stdout
    assert "".join(tree + "\n" for tree in dtg.parse(SENTENCES, beam=4, word_beam=2).tree) == expected


def test_a_notebook_draws_the_first_trees_and_words_stay_text(rnng):
    trees = rnng.parse(["the <script> waits ."] + ["thieves swim ."] * 11, pre_split=True)
    pictures = drawn_texts(trees)
    assert len(pictures) == 10 and "<script>" in pictures[0] and "thieves" in pictures[1]
    assert "<script>" not in trees._repr_html_()
    assert drawn_texts(trees[trees.sentence_id > 5]) == drawn_texts(trees.iloc[3:]) == []


def test_attention_is_the_picture_of_draw(planted, command, tmp_path):
    sentence, tree = "the pilot waits", "(S (NP (D the) (N pilot)) (V waits))"
    picture = planted.draw(sentence, tree=tree)
    assert "Attention" in picture._repr_svg_() and "Teacher" in picture.svg
    assert picture.svg == command("draw", planted.name, sentence, "--tree", tree).stdout
    picture.save(tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_text() == picture.svg
    with pytest.raises(ValueError, match="SVG"):
        picture.save(tmp_path / "a.png")


def test_annotated_words_are_the_commands(parser, command, work):
    paragraphs = ["the pilot waits . these thieves like the judge .", "some doctors\nswim ."]
    text = "\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)
    conllu = command("annotate", parser.name, "--layout=paragraphs", text=text).stdout
    expected = [line.split("\t") for line in conllu.splitlines() if line[:1].isdigit()]
    expected = [[int(cells[0]), cells[1], cells[3], int(cells[6]), cells[7]] for cells in expected]
    (work / "text.txt").write_text(text)
    assert len(expected) >= 14
    for words in (
        parser.annotate(paragraphs),
        parser.annotate(text, layout="paragraphs"),
        parser.annotate(Path("text.txt"), layout="paragraphs"),
    ):
        assert words[["token_id", "token", "upos", "head", "deprel"]].to_numpy().tolist() == expected
        assert list(words.drop_duplicates("sentence_id").sentence) == re.findall("# text = (.*)", conllu)
        assert words.sentence_id.max() == len(drawn_texts(words)) == conllu.count("# sent_id")
    assert len(parser.annotate("")) == len(parser.annotate([])) == 0


def test_a_parser_gives_each_sentence_one_tree(parser, command):
    trees = parser.parse(SENTENCES, pre_split=True)
    conllu = command("annotate", parser.name, "--pre-split", text="\n".join(SENTENCES)).stdout
    words = [line for line in conllu.splitlines() if "\t" in line]
    assert list(trees.sentence_id) == [1, 3] and len(words) == 8
    assert [line for tree in trees.tree for line in tree.splitlines() if "\t" in line] == words
    assert "(ROOT " in parser.parse(SENTENCES, format="brackets").tree[0]


def test_a_model_stands_for_its_folder(planted, parser):
    assert "The parser&#39;s tree" in planted.draw("the pilot waits", parser=parser).svg
