//! PLM (Qian et al. 2021): plain GPT-2, with one untyped close.

use super::Family;

pub struct Plm;

impl Family for Plm {}
