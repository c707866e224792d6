//! A sentence with all that a parser gives it, and how that is written.

use std::fmt::Write;

use crate::{
    splitter::{Token, is_space, text_of},
    tree::{DependencyTree, PhraseTree, WRAPPERS},
};

#[derive(Clone, Debug, Default)]
pub struct Parsed {
    pub tokens: Vec<Token>,
    /// Both are over the tokens' words.
    pub dependencies: Option<DependencyTree>,
    pub phrases: Option<PhraseTree>,
}

/// The MISC column. A paragraph's last token has nothing after it to tell of.
fn spacing(token: &Token, ends_a_paragraph: bool) -> String {
    let escaped = |c: char| match c {
        ' ' => r"\s".to_owned(),
        '\t' => r"\t".to_owned(),
        _ => format!(r"\u{:04X}", u32::from(c)),
    };
    match token.spaces.as_str() {
        spaces if spaces == " " || ends_a_paragraph => "_".to_owned(),
        "" => "SpaceAfter=No".to_owned(),
        spaces => format!("SpacesAfter={}", String::from_iter(spaces.chars().map(escaped))),
    }
}

impl Parsed {
    /// From `# text` to the empty line. A preterminal's label is the XPOS.
    pub fn conllu(&self, ends_a_paragraph: bool) -> Option<String> {
        let (tree, text) = (self.dependencies.as_ref()?, text_of(&self.tokens));
        let mut lines =
            format!("# text = {}\n", Vec::from_iter(text.split(is_space).filter(|part| !part.is_empty())).join(" "));
        let (mut id, mut tags) = (0, self.phrases.iter().flat_map(PhraseTree::tagged_words).map(|(_, tag)| tag));
        for (later, token) in (0..self.tokens.len()).rev().zip(&self.tokens) {
            let mut notes = spacing(token, ends_a_paragraph && later == 0);
            if token.words.len() > 1 {
                let _ = writeln!(
                    lines,
                    "{}-{}\t{}{}\t{notes}",
                    id + 1,
                    id + token.words.len(),
                    token.form,
                    "\t_".repeat(7)
                );
                notes = "_".to_owned();
            }
            for word in &token.words {
                let (tag, head, relation) = (&tree.tags[id], tree.heads[id], &tree.relations[id]);
                let preterminal = tags.next().filter(|tag| !tag.is_empty()).unwrap_or("_");
                id += 1;
                let _ = writeln!(lines, "{id}\t{word}\t_\t{tag}\t{preterminal}\t_\t{head}\t{relation}\t_\t{notes}");
            }
        }
        Some(lines + "\n")
    }

    /// One line, under a wrapper as other parsers write it.
    pub fn brackets(&self) -> Option<String> {
        // A reader takes one backslash away from these two.
        let tree = self.phrases.as_ref()?.to_string().replace(r"\/", r"\\/").replace(r"\*", r"\\*");
        let is_wrapped = WRAPPERS.iter().any(|wrapper| tree.starts_with(&format!("({wrapper} ")));
        Some(if is_wrapped { tree + "\n" } else { format!("(ROOT {tree})\n") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::treebank::brackets::tests::tree;

    #[test]
    fn a_worked_example_in_both_formats() {
        let texts = |text: &str| Vec::from_iter(text.split(' ').map(str::to_owned));
        let token =
            |form: &str, words, spaces: &str| Token { form: form.into(), words: texts(words), spaces: spaces.into() };
        let parsed = Parsed {
            tokens: vec![token("Don't", "Do n't", " \t"), token("go", "go", ""), token(")", ")", "")],
            dependencies: Some(DependencyTree {
                words: texts("Do n't go )"),
                tags: texts("AUX PART VERB PUNCT"),
                relations: texts("aux advmod root punct"),
                heads: vec![3, 3, 0, 3],
            }),
            phrases: Some(tree("(S (V Do) n't (VP (V go)) (. -RRB-))")),
        };
        let words = r"1-2 Don't _ _ _ _ _ _ _ SpacesAfter=\s\t;1 Do _ AUX V _ 3 aux _ _;2 n't _ PART _ _ 3 advmod _ _;";
        let words = format!("{words}3 go _ VERB V _ 0 root _ SpaceAfter=No;4 ) _ PUNCT . _ 3 punct _ _;;");
        assert_eq!(
            parsed.conllu(true).unwrap(),
            format!("# text = Don't go)\n{}", words.replace(' ', "\t").replace(';', "\n"))
        );
        assert_eq!(parsed.brackets().unwrap(), "(ROOT (S (V Do) n't (VP (V go)) (. -RRB-)))\n");
    }
}
