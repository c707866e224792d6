//! Tokens as raw text has them.

use crate::splitting::Spelled;

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub form: String,
    /// Several for a multiword token.
    pub words: Vec<String>,
    /// What stands between it and the next token.
    pub spaces: String,
}

/// Sentences of tokens.
pub type Paragraph = Vec<Vec<Token>>;

/// CoNLL-U has no place for a control character in a word.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() || c.is_control()
}

/// A treebank mostly has one kind of quotation mark, and its parser must read both.
pub fn straightened(c: char) -> char {
    match c {
        '“' | '”' | '„' => '"',
        '‘' | '’' => '\'',
        _ => c,
    }
}

pub fn text_of<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> String {
    tokens.into_iter().flat_map(|token| [token.form.as_str(), &token.spaces]).collect()
}

pub fn words_of(tokens: &[Token]) -> Vec<String> {
    tokens.iter().flat_map(|token| token.words.clone()).collect()
}

impl From<Spelled> for Token {
    fn from(Spelled { form, words, space_after }: Spelled) -> Self {
        Self { form, words, spaces: if space_after { " " } else { "" }.to_owned() }
    }
}

impl Token {
    pub fn alone(word: &str) -> Self {
        Spelled::alone(word).into()
    }
}

/// For a treebank that has kept no raw text: its sentence, with the spaces that English usually has.
pub fn with_usual_spaces(sentence: &[Token]) -> Vec<Token> {
    let (mut tokens, mut is_quoting) = (Vec::<Token>::new(), false);
    for token in sentence {
        let form = token.form.as_str();
        is_quoting ^= form == "\"";
        let is_clitic = form.eq_ignore_ascii_case("n't") || form.starts_with(['\'', '’']);
        let closes = form.chars().all(|c| ".,;:!?%)]}”".contains(c)) || form == "\"" && !is_quoting;
        if let Some(last) = tokens.last_mut().filter(|_| is_clitic || closes) {
            last.spaces.clear();
        }
        let opens = ["(", "[", "{", "$", "``", "“"].contains(&form) || form == "\"" && is_quoting;
        let mut token = if ["``", "''"].contains(&form) { Token::alone("\"") } else { token.clone() };
        token.spaces.truncate(usize::from(!opens));
        tokens.push(token);
    }
    tokens
}
