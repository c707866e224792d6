//! Perplexity for each word. The sentence's end is left out.

use std::rc::Rc;

use anyhow::{Result, ensure};
use espalier_corpus::{
    dataset::{Columns, Manifest, SplitReader},
    hash::WordsHash,
    run::{Perplexity, Scoring, WORDS_FILE},
};

use super::{
    parsing::ParseJudge,
    scoring::{LEAVE_IT_OUT, outgrown, sampled, score_all},
    table::Table,
};
use crate::{
    models::{ScoredWord, Scorer},
    progress::Progress,
};

/// Enough to keep a search's batches full.
const SENTENCES_AT_A_TIME: usize = 2048;

struct Word {
    sentence_id: Rc<str>,
    number: usize,
    text: String,
    scored: ScoredWord,
}

pub fn measure(
    scorer: &dyn Scorer,
    manifest: &Manifest,
    reader: &SplitReader,
    scoring: &Scoring,
) -> Result<(Perplexity, Vec<Table>)> {
    let (mut words, mut words_hash, mut seen, mut sentences) = (Vec::new(), WordsHash::default(), 0, 0);
    // Without a start token a first word has no probability, and counting it as free would flatter the model.
    let unscored = usize::from(!scoring.start_token);
    let mut progress = Progress::new("sentence", scoring.sample.unwrap_or(reader.sentences()));
    let mut judge = scorer
        .parser()
        .filter(|parser| parser.grammar().has_trees_of(manifest))
        .map(|parser| ParseJudge::new(parser, &manifest.labels));
    let (mut chosen, mut groups) =
        (sampled(reader.sentences(), scoring.sample).into_iter(), reader.groups(Columns::All).peekable());
    while groups.peek().is_some() {
        let mut rows = Vec::new();
        while rows.len() < SENTENCES_AT_A_TIME
            && let Some(group) = groups.next()
        {
            rows.extend(group?.into_iter().filter(|_| chosen.next() == Some(true)));
        }
        let texts: Vec<&[String]> = rows.iter().map(|row| &row.words[..]).collect();
        let scored = score_all(scorer, &texts, &mut progress)?;
        if let Some((row, _)) =
            rows.iter().zip(&scored).find(|(_, scored)| scored.is_none() && scorer.parser().is_some())
        {
            return Err(outgrown(&row.words, LEAVE_IT_OUT).context(row.sentence_id.clone()));
        }
        judge.iter_mut().try_for_each(|judge| judge.add(&rows, &scored))?;
        seen += rows.len();
        for (row, scored) in rows.into_iter().zip(scored).filter_map(|(row, scored)| Some((row, scored?))) {
            sentences += 1;
            words_hash.add(&row.words[unscored..]);
            let id: Rc<str> = row.sentence_id.into();
            let numbered = (1..).zip(row.words).zip(scored.words).skip(unscored);
            words.extend(numbered.map(|((number, text), scored)| Word {
                sentence_id: id.clone(),
                number,
                text,
                scored,
            }));
        }
    }
    ensure!(!words.is_empty(), "no word could be scored. Check that the sentences fit the model's context.");
    let mean =
        |value: fn(&ScoredWord) -> f64| words.iter().map(|word| value(&word.scored)).sum::<f64>() / words.len() as f64;
    let unknown_share = mean(|word| word.unknown.into());
    let result = Perplexity {
        perplexity: mean(|word| word.bits).exp2(),
        words: words.len(),
        words_hash: words_hash.finish(),
        unknown_share,
        vocabulary_hash: (unknown_share > 0.0).then(|| scorer.tokenizer().vocabulary_hash()).transpose()?,
        sentences,
        skipped_sentences: seen - sentences,
        parsing: judge.as_ref().map(ParseJudge::result),
    };
    ensure!(
        result.perplexity.is_finite(),
        "the perplexity overflows, so the model has diverged. Train it again with a lower --lr."
    );
    let table = Table::new(WORDS_FILE)
        .texts("sentence_id", words.iter().map(|word| &word.sentence_id))
        .integers("token_id", words.iter().map(|word| word.number))
        .texts("token", words.iter().map(|word| &word.text))
        .numbers("surprisal", words.iter().map(|word| word.scored.bits))
        .integers("pieces", words.iter().map(|word| word.scored.pieces))
        .flags("unknown", words.iter().map(|word| word.scored.unknown));
    let of_parses = judge.map(|judge| judge.tables(reader)).transpose()?;
    Ok((result, [table].into_iter().chain(of_parses.into_iter().flatten()).collect()))
}
