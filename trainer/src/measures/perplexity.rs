//! Perplexity for each word. The sentence's end is left out.

use std::rc::Rc;

use anyhow::{Result, ensure};
use espalier_formats::{
    dataset::{Columns, Manifest, Row, SplitReader},
    run::{Bounds, Perplexity, Scoring, Table, WORDS_FILE},
    tokenize::Encoder,
};
use espalier_io::hash::WordsHash;

use super::{
    Forecast,
    parsing::{ParseJudge, Source},
    scoring::{LEAVE_IT_OUT, outgrown, sampled},
};
use crate::{
    data::{self, Sequence},
    models::tpt::StateParser,
    scorer::{SENTENCE_BREAK, Scored, ScoredWord, Scorer},
};

/// Enough to keep a search's batches full.
const SENTENCES_AT_A_TIME: usize = 2048;

struct Word {
    sentence_id: Rc<str>,
    number: usize,
    text: String,
    scored: ScoredWord,
}

/// A sequence, and which of its sentences count. The others are only its context.
type Sampled = (Sequence, Vec<bool>);

/// Each sentence that counts, with its scores. `has_boundaries` puts the boundary token between two sentences.
fn score(
    scorer: &dyn Scorer,
    sequences: Vec<Sampled>,
    has_boundaries: bool,
    progress: &Forecast,
) -> Result<(Vec<Row>, Vec<Option<Scored>>)> {
    let boundary = Vec::from_iter(has_boundaries.then(|| SENTENCE_BREAK.to_owned()));
    let text = |(rows, _): &Sampled| Vec::from_iter(rows.iter().map(|row| &row.words[..])).join(&boundary[..]);
    let texts: Vec<Vec<String>> = sequences.iter().map(text).collect();
    let scored =
        scorer.score(&Vec::from_iter(texts.iter().map(Vec::as_slice)), &mut |finished| progress.advance(finished))?;
    progress.advance(sequences.iter().map(|(_, counts)| counts.iter().filter(|&&counts| counts).count() - 1).sum());
    let mut sentences = (Vec::new(), Vec::new());
    for ((rows, counts), mut scored) in sequences.into_iter().zip(scored) {
        for (row, counts) in rows.into_iter().zip(counts) {
            let own = |all: &mut Scored| Scored {
                words: all.words.drain(..row.words.len()).collect(),
                parse: all.parse.take(),
            };
            let scored = scored.as_mut().map(own);
            sentences.extend(counts.then_some((row, scored)));
        }
    }
    Ok(sentences)
}

/// From each sentence's bits to perplexities. A part that some sentence lacks has none.
fn of_all(sentences: &[Bounds], words: usize) -> Option<Bounds> {
    let of_part = |bits: fn(&Bounds) -> Option<f64>| {
        sentences.first()?;
        Some((sentences.iter().map(bits).sum::<Option<f64>>()? / words as f64).exp2())
    };
    let [search, proposals, halved] =
        [of_part(|own| own.search), of_part(|own| own.proposals), of_part(|own| own.halved)];
    search.or(proposals).or(halved).map(|_| Bounds { search, proposals, halved })
}

pub fn measure(
    scorer: &dyn Scorer,
    state_parser: Option<StateParser>,
    manifest: &Manifest,
    reader: &SplitReader,
    scoring: &Scoring,
    has_boundaries: bool,
) -> Result<(Perplexity, Vec<Table>)> {
    let (mut words, mut words_hash, mut seen, mut sentences) = (Vec::new(), WordsHash::default(), 0, 0);
    // Without a start token a first word has no probability, and counting it as free would flatter the model.
    let unscored = usize::from(!scoring.start_token);
    let progress = Forecast::new("sentence", scoring.sample.unwrap_or(reader.sentences()), scoring);
    let source = scorer.parser().map(Source::Search).or(state_parser.map(Source::States));
    let mut judge = source.and_then(|source| ParseJudge::new(source, manifest));
    let (mut chosen, mut groups) =
        (sampled(reader.sentences(), scoring.sample).into_iter(), reader.groups(Columns::All).peekable());
    let (mut encoder, mut bounds) = (Encoder::new(scorer.tokenizer()), Vec::new());
    while groups.peek().is_some() {
        let mut sequences = Vec::<Sampled>::new();
        while sequences.len() < SENTENCES_AT_A_TIME
            && let Some(group) = groups.next()
        {
            let mut rows = group?;
            // The model's tokens decide where a document is cut, and they need not be the dataset's.
            for row in rows.iter_mut().filter(|_| scoring.context_tokens.is_some()) {
                row.tokens = encoder.encode(&row.words)?;
            }
            for sequence in data::sequences(rows, scoring.context_tokens) {
                let counts: Vec<bool> = chosen.by_ref().take(sequence.len()).collect();
                sequences.extend(counts.contains(&true).then_some((sequence, counts)));
            }
        }
        let (rows, scored) = score(scorer, sequences, has_boundaries, &progress)?;
        if let Some((row, _)) =
            rows.iter().zip(&scored).find(|(_, scored)| scored.is_none() && scorer.parser().is_some())
        {
            return Err(outgrown(&row.words, LEAVE_IT_OUT).context(row.sentence_id.clone()));
        }
        judge.iter_mut().try_for_each(|judge| judge.add(&rows, &scored))?;
        seen += rows.len();
        for (row, scored) in rows.into_iter().zip(scored).filter_map(|(row, scored)| Some((row, scored?))) {
            sentences += 1;
            bounds.extend(scored.parse.map(|parse| parse.bounds));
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
        bounds: of_all(&bounds, words.len()),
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
        .integers("pieces", words.iter().map(|word| word.scored.subwords))
        .flags("unknown", words.iter().map(|word| word.scored.unknown));
    let of_parses = judge.map(|judge| judge.tables(reader)).transpose()?;
    Ok((result, [table].into_iter().chain(of_parses.into_iter().flatten()).collect()))
}
