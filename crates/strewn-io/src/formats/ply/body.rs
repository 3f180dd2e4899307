//! Walks elements one value at a time, which lists make necessary.

use strewn::DType;

use super::header::Element;
use crate::error::{Cause, Result, excerpt, malformed};
use crate::formats::kept::is_blank;
use crate::formats::text::{lines, typed};
use crate::numbers::{self, Lane};
use crate::options::Encoding;
use crate::records::IS_NATIVE_BIG;

/// What is left of a file's values.
#[derive(Clone)]
pub(super) enum Body<'a> {
    Ascii { file: &'a str, rest: &'a str },
    Binary { rest: &'a [u8], swaps: bool },
}

pub(super) fn cut_short(element: &Element) -> Cause {
    let count = element.count;
    let name = excerpt(&element.name);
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

/// Appends a value that is given in the machine's byte order. Text gets a blank after it.
fn put(out: &mut Vec<u8>, value: &mut [u8], dtype: DType, encoding: Encoding) {
    if encoding != Encoding::Ascii {
        if (encoding == Encoding::BigEndian) != IS_NATIVE_BIG {
            value.reverse();
        }
        return out.extend_from_slice(value);
    }
    let mut float = zmij::Buffer::new();
    let mut integer = itoa::Buffer::new();
    let mut number = [0.0];
    numbers::load(value, Lane::packed(dtype), &mut number);
    let digits = match dtype {
        DType::I64 => integer.format(bytemuck::pod_read_unaligned::<i64>(value)),
        DType::U64 => integer.format(bytemuck::pod_read_unaligned::<u64>(value)),
        DType::F64 => float.format(number[0]),
        _ if dtype.is_float() => float.format(number[0] as f32),
        _ => integer.format(number[0] as i64),
    };
    out.extend(digits.bytes().chain([b' ']));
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
        let mut bytes = [0; 8];
        let mut length = [0.0];
        self.take(element, dtype, &mut bytes[..dtype.size()])?;
        numbers::load(&bytes, Lane::packed(dtype), &mut length);
        if length[0] >= 0.0 { Ok(length[0] as usize) } else { Err(cut_short(element)) }
    }

    /// Takes every one of an element, and appends it to `out` in an encoding. With `by_line`, each
    /// ends its line of text, and the result tells whether anything was passed over for that.
    pub(super) fn convert(
        &mut self,
        element: &Element,
        encoding: Encoding,
        by_line: bool,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        if let (Self::Binary { rest: all, swaps: IS_NATIVE_BIG }, Encoding::Binary) =
            (self.clone(), encoding)
        {
            self.skip(element)?;
            out.extend_from_slice(&all[..all.len() - self.len()]);
            return Ok(false);
        }
        let mut has_more = false;
        for _ in 0..if element.properties.is_empty() { 0 } else { element.count } {
            for property in &element.properties {
                let count =
                    property.length.map_or(Ok(1), |dtype| self.clone().length(element, dtype))?;
                for dtype in
                    property.length.into_iter().chain(std::iter::repeat_n(property.dtype, count))
                {
                    let value = &mut [0; 8][..dtype.size()];
                    self.take(element, dtype, value)?;
                    put(out, value, dtype, encoding);
                }
            }
            if let (Encoding::Ascii, Some(blank)) = (encoding, out.last_mut()) {
                *blank = b'\n';
            }
            if let (Self::Ascii { rest, .. }, true) = (&mut *self, by_line) {
                has_more |= lines::take(rest).is_some_and(|line| !line.chars().all(is_blank));
            }
        }
        Ok(has_more)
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
