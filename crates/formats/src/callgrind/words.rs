//! The numbers and names within a line.

use rustc_hash::FxHashMap;

use crate::frame::digits::{decimal, hex};
use crate::{Error, Result};

/// An error quotes at most this many bytes of a line.
const QUOTED_BYTES: usize = 40;

pub(super) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// What stands before and after the first `separator`.
pub(super) fn split(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

/// The error for text that is not what was `expected`.
pub(super) fn unexpected(expected: &str, found: &[u8]) -> Error {
    let found = found[..found.len().min(QUOTED_BYTES)].escape_ascii();
    Error::new(format!("expected {expected}, but found \"{found}\""))
}

/// A decimal number, or a hexadecimal one after `0x`.
#[inline]
pub(super) fn number(word: &[u8]) -> Result<u64> {
    let value = word.strip_prefix(b"0x").map_or_else(|| decimal(word), hex);
    value.ok_or_else(|| unexpected("a whole number from 0 to 2^64", word))
}

/// One part of a position: a number, a difference from the `last`, or `*` for the same.
pub(super) fn position(word: &[u8], last: u64) -> Result<u64> {
    let value = match word {
        b"*" => Some(last),
        [b'+', digits @ ..] => last.checked_add(number(digits)?),
        [b'-', digits @ ..] => last.checked_sub(number(digits)?),
        _ => Some(number(word)?),
    };
    value.ok_or_else(|| unexpected("a position that stays above 0", word))
}

/// The names of one kind, which `(7) name` defines and `(7)` repeats. `T` is what a name is turned into.
pub(super) struct Names<T>(FxHashMap<u64, T>);

impl<T> Default for Names<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Copy> Names<T> {
    pub fn resolve(&mut self, text: &[u8], define: impl FnOnce(&str) -> T) -> Result<T> {
        let text = text.trim_ascii();
        let numbered = text.strip_prefix(b"(").and_then(|rest| split(rest, b')'));
        let Some((id, name)) = numbered.filter(|(id, _)| id.first().is_some_and(u8::is_ascii_digit)) else {
            return Ok(define(&String::from_utf8_lossy(text)));
        };
        let id = number(id)?;
        if !name.is_empty() {
            self.0.insert(id, define(&String::from_utf8_lossy(name.trim_ascii_start())));
        }
        self.0.get(&id).copied().ok_or_else(|| Error::new(format!("the name ({id}) is used but not defined")))
    }
}
