//! Flags that are on when given bare, and take `=false` or `=0` too, so that make can pass any value through.

use clap::{Arg, builder::BoolishValueParser};

/// For an `Option<bool>`: `#[arg(long, switch())]`.
pub trait Switch {
    fn switch(self) -> Self;
}

impl Switch for Arg {
    fn switch(self) -> Self {
        let optional = self.num_args(0..=1).require_equals(true).default_missing_value("true").value_name("BOOL");
        optional.value_parser(BoolishValueParser::new()).hide_possible_values(true)
    }
}
