//! A suite's predictions, such as `[(verb;%match%) < (6;%mismatch%)] & [(*;%a%) - (*;%b%) > 0]`.

use anyhow::{Error, Result, anyhow, bail, ensure};
use winnow::{
    ModalResult, Parser,
    ascii::{float, multispace0},
    combinator::{alt, cut_err, delimited, preceded, repeat, separated_pair, terminated},
    error::{ContextError, ErrMode},
    token::{one_of, rest_len, take_till},
};

/// Parsing and evaluation recurse, and no real formula comes near this.
const MOST_NESTING: usize = 64;

pub struct Formula {
    text: String,
    term: Term,
}

/// How a formula names a region.
#[derive(Clone, Debug)]
pub enum RegionName {
    All,
    Number(usize),
    Name(String),
}

impl From<&str> for RegionName {
    fn from(text: &str) -> Self {
        match text.trim() {
            "*" => Self::All,
            text => text.parse().map_or_else(|_| Self::Name(text.to_owned()), Self::Number),
        }
    }
}

/// A place is the number of bytes from there to the formula's end.
#[derive(Clone, Debug)]
enum Term {
    Number(f64),
    Region {
        name: RegionName,
        condition: String,
        place: usize,
    },
    /// Applied left to right.
    Chain(Box<Term>, Vec<(usize, char, Term)>),
}

#[derive(Clone, Copy)]
enum Value {
    Number(f64),
    Truth(bool),
}

type Lookup<'a> = &'a dyn Fn(&RegionName, &str) -> Result<f64>;

fn spaced<'a, T>(
    parser: impl Parser<&'a str, T, ErrMode<ContextError>>,
) -> impl Parser<&'a str, T, ErrMode<ContextError>> {
    delimited(multispace0, parser, multispace0)
}

fn chain(
    input: &mut &str,
    operand: fn(&mut &str) -> ModalResult<Term>,
    operators: &[char],
    most: usize,
) -> ModalResult<Term> {
    let (first, rest): (_, Vec<_>) =
        (operand, repeat(0..=most, (rest_len, one_of(operators), cut_err(operand)))).parse_next(input)?;
    Ok(if rest.is_empty() { first } else { Term::Chain(Box::new(first), rest) })
}

fn test(input: &mut &str) -> ModalResult<Term> {
    chain(input, compare, &['&', '|'], usize::MAX)
}

fn compare(input: &mut &str) -> ModalResult<Term> {
    chain(input, sum, &['<', '>', '='], 1)
}

fn sum(input: &mut &str) -> ModalResult<Term> {
    chain(input, atom, &['+', '-'], usize::MAX)
}

fn atom(input: &mut &str) -> ModalResult<Term> {
    let name = take_till(1.., [';', '(', ')', '[', ']']).map(RegionName::from);
    let condition = terminated(spaced(delimited('%', take_till(1.., '%'), '%')), ')');
    let region = preceded('(', separated_pair(name, ';', cut_err(condition)));
    spaced(alt((
        (rest_len, region).map(|(place, (name, condition)): (_, (_, &str))| Term::Region {
            name,
            condition: condition.to_owned(),
            place,
        }),
        preceded('(', cut_err(terminated(test, ')'))),
        preceded('[', cut_err(terminated(test, ']'))),
        float.verify(|number: &f64| number.is_finite()).map(Term::Number),
    )))
    .parse_next(input)
}

impl Term {
    fn names_a_region(&self) -> bool {
        match self {
            Self::Number(_) => false,
            Self::Region { name, .. } => matches!(name, RegionName::Name(_)),
            Self::Chain(first, rest) => first.names_a_region() || rest.iter().any(|(.., term)| term.names_a_region()),
        }
    }
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self> {
        // A condition's name, between two %, may hold brackets.
        let mut depths = text.split('%').step_by(2).flat_map(str::chars).scan(0usize, |depth, c| {
            *depth = (*depth + usize::from("([".contains(c))).saturating_sub(")]".contains(c).into());
            Some(*depth)
        });
        ensure!(depths.all(|depth| depth <= MOST_NESTING), "its brackets are nested over {MOST_NESTING} deep");
        let term = test.parse(text).map_err(|error| {
            marked(text, error.offset(), "it cannot be read from here on. Write a region as (verb;%ambiguous%), with no operators but + - < > = & and |.")
        })?;
        Ok(Self { text: text.to_owned(), term })
    }

    /// Whether it has one by its name, and not by its number.
    pub fn names_a_region(&self) -> bool {
        self.term.names_a_region()
    }

    pub fn holds(&self, region: Lookup) -> Result<bool> {
        match self.value(&self.term, region)? {
            Value::Truth(truth) => Ok(truth),
            Value::Number(_) => bail!("it compares nothing. Give it a <, > or =."),
        }
    }

    fn value(&self, term: &Term, region: Lookup) -> Result<Value> {
        use Value::{Number, Truth};
        let at = |place: &usize, cause: String| marked(&self.text, self.text.len() - place, &cause);
        match term {
            Term::Number(number) => Ok(Number(*number)),
            Term::Region { name, condition, place } => {
                region(name, condition).map(Number).map_err(|cause| at(place, cause.to_string()))
            }
            Term::Chain(first, rest) => {
                rest.iter().try_fold(self.value(first, region)?, |left, (place, operator, right)| {
                    Ok(match (left, operator, self.value(right, region)?) {
                        (Number(a), '+', Number(b)) => Number(a + b),
                        (Number(a), '-', Number(b)) => Number(a - b),
                        (Number(a), '<', Number(b)) => Truth(a < b),
                        (Number(a), '>', Number(b)) => Truth(a > b),
                        (Number(a), '=', Number(b)) => Truth((a - b).abs() <= 0.001 + 0.00001 * b.abs()),
                        (Truth(a), '&', Truth(b)) => Truth(a && b),
                        (Truth(a), '|', Truth(b)) => Truth(a || b),
                        (_, '&' | '|', _) => {
                            bail!(at(place, format!("{operator} joins a number. Put a comparison on each side of it.")))
                        }
                        _ => bail!(at(
                            place,
                            format!("{operator} is applied to a comparison. Put a number on each side of it.")
                        )),
                    })
                })
            }
        }
    }
}

fn marked(text: &str, offset: usize, cause: &str) -> Error {
    let column = text[..offset].chars().count();
    anyhow!("{cause} It is at character {}:\n    {text}\n    {}^", column + 1, " ".repeat(column))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(text: &str) -> Result<bool> {
        let size = |name: &RegionName| match name {
            RegionName::All => 100,
            RegionName::Number(number) => *number,
            RegionName::Name(name) => name.len(),
        };
        let region = |name: &RegionName, condition: &str| Ok((size(name) * condition.len()) as f64);
        Formula::parse(text)?.holds(&region)
    }

    #[test]
    fn formulas_follow_the_grammar() {
        for (text, verdict) in [
            ("(2;%a%) < (2;%a-b%)", true),
            ("(2;%a%)<(1;%ab%)", false),
            (" [ (5;%a%) - (2;%a%) - 1 ] = 2.0005 ", true),
            ("(*;%a%) = 100.003", false),
            ("(( main verb ;%a%) - (2nd;%a%)) = 6", true),
            ("(1) - [2 - 3] > 1.5", true),
            ("1 < 2 | 1 < 2 & 2 < 1", false),
            ("1 < 2 | (1 < 2 & 2 < 1)", true),
        ] {
            assert_eq!(holds(text).unwrap(), verdict, "{text}");
        }
    }

    #[test]
    fn a_bad_formula_says_where_or_why() {
        for (text, message) in [
            ("(1;%a%) < (1;%b)", "character 17"),
            ("1 < 2 < 3", "character 7"),
            ("[1 < 2", "character 7"),
            ("(1;%a%) + 1", "compares nothing"),
            ("1 < 2 & 3", "joins a number"),
            ("1 < 2 & 3", "character 7"),
            (&"[".repeat(100_000), "nested"),
        ] {
            let error = holds(text).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
