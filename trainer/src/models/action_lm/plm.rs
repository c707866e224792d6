//! PLM (Qian et al. 2021): a plain Transformer, with one untyped close.

use super::Family;

pub struct Plm;

impl Family for Plm {}
