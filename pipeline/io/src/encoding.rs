//! Bytes to text.

use std::{
    fmt,
    io::{BufReader, Read},
    str::FromStr,
};

use encoding_rs_rw::DecodingReader;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Encoding {
    pub fn is_utf8(&self) -> bool {
        *self == Self::default()
    }

    /// Gives UTF-8. A byte-order mark overrides this encoding, and malformed bytes are an error where they stand.
    pub fn decode<R: Read>(self, bytes: R) -> DecodingReader<BufReader<R>> {
        DecodingReader::new(BufReader::with_capacity(1 << 16, bytes), self.0.new_decoder())
    }
}

impl Default for Encoding {
    fn default() -> Self {
        Self(encoding_rs::UTF_8)
    }
}

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let named = encoding_rs::Encoding::for_label_no_replacement(name.as_bytes());
        named.map(Self).ok_or("give a name such as utf-8, utf-16le, latin1, windows-1251, shift_jis, euc-jp or gbk")
    }
}

impl<'de> Deserialize<'de> for Encoding {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(Self)
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}
