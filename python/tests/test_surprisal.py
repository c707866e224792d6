"""Sentences and frames in, surprisals out."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import espalier

SENTENCES = ['The keys are "here."', "", "NA =1+1 café\tnull"]
# Two readers have read two sentences, and their rows are shuffled.
READINGS = pd.DataFrame(
    {
        "reader": pd.Categorical(["a", "b", "a", "a", "b", "a", "b"]),
        "item": [2, 1, 1, 2, 1, 1, 2],
        "zone": [2.0, 1.0, 2.0, 1.0, 2.0, 1.0, 1.0],
        "word": ["swim", "the", "pilot", "thieves", "pilot", "the", "thieves"],
        "when": pd.date_range("2020-01-01", periods=7),
        "gazes": [[1], [], [2, 3], [4], [5], [6], [7]],
    },
    index=list("xxyzwvu"),
)


@pytest.mark.parametrize("family", ["llama", "planted", "rnng"])
@pytest.mark.filterwarnings("ignore::espalier.EspalierWarning")
def test_sentences_give_the_table_of_the_command(family, request, command, tsv):
    model = request.getfixturevalue(family)
    ours, theirs = model.surprisal(SENTENCES), tsv(command("surprisal", model.name, text="\n".join(SENTENCES)))
    assert list(ours.sentence_id) == [1] * 4 + [3] * 4
    pd.testing.assert_frame_equal(ours.astype(theirs.dtypes), theirs, atol=1e-3)


def test_keywords_are_the_flags(llama, command, tsv):
    ours = llama.surprisal(["a b", "c d"], corrected=True, context="document", prefix="m_", pre_split=False)
    theirs = tsv(command("surprisal", llama.name, "--corrected", "--context=document", text="a b\nc d"))
    assert list(ours.m_surprisal) == pytest.approx(list(theirs.surprisal), abs=1e-3)
    assert list(ours.m_surprisal) != pytest.approx(list(llama.surprisal(["a b", "c d"]).surprisal), abs=1e-3)


def test_any_collection_of_sentences_is_as_a_list(llama):
    expected = llama.surprisal(["a b", "c"])
    kinds = [tuple, iter, pd.Series, pl.Series, pa.array, lambda own: pd.Series(own).to_numpy()]
    for given in ["a b\nc", "\ufeffa b\r\nc\r\n", "a b\rc", ["a\nb", "c\n"], *(kind(["a b", "c"]) for kind in kinds)]:
        pd.testing.assert_frame_equal(llama.surprisal(given), expected)
    assert list(llama.surprisal([]).columns) == list(expected.columns)
    assert len(llama.surprisal([])) == len(llama.score([])) == len(llama.surprisal(expected.iloc[:0, :3])) == 0


def test_polars_and_arrow_take_a_result_as_it_is(llama):
    result = llama.surprisal("a b")
    assert all(isinstance(kind, pd.ArrowDtype) for kind in result.dtypes)
    assert pl.DataFrame(result).to_dicts() == pa.table(result).to_pylist() == result.to_dict("records")


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, lambda own: pa.table(own.reset_index(drop=True))])
def test_a_frame_of_words_comes_back_with_its_columns_and_order(llama, kind):
    bits = dict(llama.surprisal(["the pilot", "thieves swim"])[["token", "surprisal"]].itertuples(index=False))
    given = kind(READINGS.copy())
    result = llama.surprisal(given, sentence_column="item", position_column="zone")
    assert type(result) is type(given)
    assert len(given.columns) == len(READINGS.columns)
    if isinstance(result, pd.DataFrame):
        pd.testing.assert_frame_equal(result[READINGS.columns], READINGS)
        assert list(result.columns) == [*READINGS.columns, "surprisal", "pieces", "unknown"]
    else:
        assert result.select(list(READINGS.columns)).equals(given)
    assert pa.table(result)["surprisal"].to_pylist() == pytest.approx([bits[word] for word in READINGS.word], abs=1e-4)


def test_a_result_can_go_in_again_for_a_second_model(llama, planted):
    both = planted.surprisal(llama.surprisal(["the pilot waits", "thieves swim"]), prefix="planted_")
    alone = planted.surprisal(["the pilot waits", "thieves swim"])
    assert list(both.planted_surprisal) == pytest.approx(list(alone.surprisal), abs=1e-4)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_row_of_regions_gives_a_row_for_each(llama, kind):
    words = list(llama.surprisal(["a b c", "d e"]).surprisal)
    result = pa.table(
        llama.surprisal(kind({"item": [7, 8], "start": ["a b", "d"], "end": ["c", "e"]}), regions=["start", "end"])
    )
    assert result.select(["item", "region_number", "region", "text"]).to_pydict() == {
        "item": [7, 7, 8, 8],
        "region_number": [1, 2, 1, 2],
        "region": ["start", "end"] * 2,
        "text": ["a b", "c", "d", "e"],
    }
    assert result["surprisal"].to_pylist() == pytest.approx([words[0] + words[1], *words[2:]], abs=1e-4)


def test_a_sentences_score_is_the_sum_of_its_words(llama):
    sentences = ["a b c", "", "word", "a b c"]
    sums, scores = llama.surprisal(sentences).groupby("sentence_id").surprisal.sum(), llama.score(sentences)
    assert list(scores.sentence) == sentences
    assert scores.set_index("sentence_id").surprisal.dropna().to_dict() == pytest.approx(sums.to_dict(), abs=1e-4)
    assert (
        llama.score(pl.DataFrame({"Sentence": sentences}))["surprisal"].to_list()
        == pa.array(scores.surprisal).to_pylist()
    )


def test_a_word_that_pandas_has_read_as_missing_gets_a_warning(llama):
    with pytest.warns(espalier.EspalierWarning, match=r"first in frame\[1\].*keep_default_na") as caught:
        result = llama.surprisal(pd.DataFrame({"word": ["a", None, "b"]}), rows="words")
    assert list(result.surprisal.isna()) == [False, True, False]
    assert caught[0].filename == __file__


def test_the_trainers_warnings_are_pythons(rnng):
    with pytest.warns(espalier.EspalierWarning, match="unknown to the model"):
        assert list(rnng.surprisal("the zebra").unknown) == [False, True]


def test_a_score_in_a_document_is_the_sum_too_and_an_empty_line_ends_one(llama):
    sentences = ["a b", "a b", "", "a b"]
    sums = llama.surprisal(sentences, context="document").groupby("sentence_id").surprisal.sum()
    assert list(llama.score(sentences, context="document").surprisal.dropna()) == pytest.approx(list(sums), abs=1e-4)
    assert sums[1] == pytest.approx(sums[4], abs=1e-4) and sums[1] != pytest.approx(sums[2], abs=1e-3)


def test_a_series_keeps_its_index(llama, rnng):
    frame = pd.DataFrame({"sentence": ["thieves swim", "", "the pilot waits"]}, index=[2, 1, 0])
    assert list(frame.assign(bits=llama.score(frame.sentence).surprisal).bits) == list(llama.score(frame).surprisal)
    assert list(rnng.parse(frame.sentence).index) == [2, 0]


def test_numbers_and_ids_are_never_taken_for_the_text(llama):
    expected = pytest.approx(list(llama.surprisal("a 1990 c").surprisal), abs=1e-4)
    numbered = pd.DataFrame({"sentence": "1", "word": [1, 2, 3], "text": ["a", 1990.0, "c"]})
    assert list(llama.surprisal(numbered, sentence_column="sentence", position_column="word").surprisal) == expected
    assert list(llama.score(numbered).surprisal) == list(llama.score(["a", "1990", "c"]).surprisal)
    for unclear, keywords in [
        (numbered.rename(columns={"text": "Wort"}).assign(sentence="a b c"), {"position_column": "word"}),
        (numbered.assign(sentence="s1"), {}),
    ]:
        with pytest.raises(espalier.EspalierError, match="say which column"):
            llama.surprisal(unclear, **keywords)


def test_own_ids_still_order_the_words_of_named_documents(llama):
    words = llama.surprisal(["a b", "c d"], context="document").assign(story=1).iloc[::-1]
    again = llama.surprisal(words, document_column="story", context="document", prefix="again_")
    assert list(again.again_surprisal) == pytest.approx(list(words.surprisal), abs=1e-4)


def test_arrows_string_views_come_back(llama):
    given = pa.table({"word": pa.array(["a", "b"], pa.string_view())})
    assert llama.surprisal(given, rows="words").select(["word"]).equals(given)


def test_merged_cells_and_a_files_name_get_warnings(llama):
    with pytest.warns(espalier.EspalierWarning, match=r"frame\[1\] has no item"):
        llama.surprisal(pd.DataFrame({"word": ["a", "b", "c"], "item": [1, None, None]}), sentence_column="item")
    with pytest.warns(espalier.EspalierWarning, match="not as the file"):
        llama.surprisal(__file__)
