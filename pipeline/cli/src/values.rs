//! How the values of flags are read.

use std::str::FromStr;

use clap::{
    Arg,
    builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser},
};
use strum::VariantNames;

/// For an `Option<bool>`: `#[arg(long, switch())]`. It is on when it is given bare, and takes `=false` or `=0` too.
pub trait Switch {
    fn switch(self) -> Self;
}

impl Switch for Arg {
    fn switch(self) -> Self {
        let optional = self.num_args(0..=1).require_equals(true).default_missing_value("true").value_name("BOOL");
        optional.value_parser(BoolishValueParser::new()).hide_possible_values(true)
    }
}

/// One of an enum's variants, which `--help` and the completions then list.
pub fn choice<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}

/// A parser of the finite numbers that are `allowed`, which `range` puts into words.
pub fn number(allowed: fn(f64) -> bool, range: &'static str) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let value = text.parse().ok().filter(|value: &f64| value.is_finite() && allowed(*value));
        value.map(f64::abs).ok_or(format!("give a number {range}, with a point for decimals"))
    }
}
