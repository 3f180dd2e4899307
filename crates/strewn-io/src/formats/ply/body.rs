//! Walks elements one value at a time, which lists make necessary.

use strewn::DType;

use super::header::Element;
use crate::error::{Cause, Result, excerpt, malformed};
use crate::formats::text::{lines, typed};
use crate::numbers::{self, Lane};

/// What is left of a file's values.
#[derive(Clone)]
pub(super) enum Body<'a> {
    Ascii { file: &'a str, rest: &'a str },
    Binary { rest: &'a [u8], swaps: bool },
}

pub(super) fn cut_short(element: &Element) -> Cause {
    let (count, name) = (element.count, excerpt(&element.name));
    malformed!(
        "the header claims {count} of {name}, but the file holds fewer: it is truncated or corrupt"
    )
}

fn take_word<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_ascii_start();
    let word;
    (word, *rest) = text
        .split_at(text.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(text.len()));
    (!word.is_empty()).then_some(word)
}

impl Body<'_> {
    /// The number of bytes left.
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Ascii { rest, .. } => rest.len(),
            Self::Binary { rest, .. } => rest.len(),
        }
    }

    /// Takes values until they fill `slots`, in the machine's byte order.
    pub(super) fn take(&mut self, element: &Element, dtype: DType, slots: &mut [u8]) -> Result<()> {
        for slot in slots.chunks_exact_mut(dtype.size()) {
            match self {
                Self::Ascii { file, rest } => {
                    let word = take_word(rest).ok_or_else(|| cut_short(element))?;
                    typed::store(word, dtype, slot)
                        .map_err(|why| lines::fault(file, word, &why))?;
                }
                Self::Binary { rest, swaps } => {
                    slot.copy_from_slice(
                        rest.split_off(..slot.len()).ok_or_else(|| cut_short(element))?,
                    );
                    if *swaps {
                        slot.reverse();
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes the length of a list.
    pub(super) fn length(&mut self, element: &Element, dtype: DType) -> Result<usize> {
        let (mut bytes, mut length) = ([0; 8], [0.0]);
        self.take(element, dtype, &mut bytes[..dtype.size()])?;
        numbers::load(&bytes, Lane::packed(dtype), &mut length);
        if length[0] >= 0.0 { Ok(length[0] as usize) } else { Err(cut_short(element)) }
    }

    /// Passes over every one of an element, and returns the most values that each property had.
    pub(super) fn skip(&mut self, element: &Element) -> Result<Vec<usize>> {
        let mut longest = vec![0; element.properties.len()];
        for _ in 0..if longest.is_empty() { 0 } else { element.count } {
            for (property, longest) in element.properties.iter().zip(&mut longest) {
                let count = property.length.map_or(Ok(1), |dtype| self.length(element, dtype))?;
                *longest = count.max(*longest);
                let is_there = match self {
                    Self::Ascii { rest, .. } => (0..count).all(|_| take_word(rest).is_some()),
                    Self::Binary { rest, .. } => {
                        rest.split_off(..count.saturating_mul(property.dtype.size())).is_some()
                    }
                };
                if !is_there {
                    return Err(cut_short(element));
                }
            }
        }
        Ok(longest)
    }
}
