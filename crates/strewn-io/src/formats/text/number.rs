//! Numbers as programs and spreadsheets write them.

use std::borrow::Cow;

/// What stands for a value that is not known, in lower case.
const UNKNOWN: [&str; 16] = [
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "null",
    "none",
    "-",
    "nan(ind)",
    "-nan(ind)",
    "1.#qnan",
    "-1.#qnan",
    "1.#qnan0",
    "-1.#ind",
    "-1.#ind00",
    "1.#ind",
];
/// What may group thousands whatever the decimal mark.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// How a file writes its numbers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Notation {
    /// The decimal mark. The other of `.` and `,` may group thousands.
    pub(crate) decimal: u8,
    /// Whether a lone other mark before three digits is known to group them, as in 1,234.
    pub(crate) groups: bool,
}

impl Notation {
    pub(crate) const POINT: Self = Self { decimal: b'.', groups: false };
    pub(crate) const COMMA: Self = Self { decimal: b',', groups: false };

    /// The nearest `f64`, which is NaN for a value that is marked as unknown.
    #[inline]
    pub(crate) fn float(self, cell: &[u8]) -> Option<f64> {
        self.short_decimal(cell).or_else(|| self.unusual_float(str::from_utf8(cell).ok()?))
    }

    #[inline]
    pub(crate) fn integer(self, cell: &[u8]) -> Option<i128> {
        let (sign, digits) = cell.strip_prefix(b"-").map_or((1, cell), |digits| (-1, digits));
        if (1..=18).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) {
            let whole = digits.iter().fold(0, |whole, digit| whole * 10 + i64::from(digit - b'0'));
            return Some((sign * whole).into());
        }
        self.plain(str::from_utf8(cell).ok()?)?.parse().ok()
    }

    /// A cell's own digits as any program reads them, unless it is no finite number.
    pub(super) fn portable(self, cell: &[u8]) -> Option<Cow<'_, [u8]>> {
        if self.decimal == b'.' && self.short_decimal(cell).is_some() {
            return Some(cell.into());
        }
        let plain = self.plain(str::from_utf8(cell).ok()?)?;
        plain.parse().is_ok_and(f64::is_finite).then(|| plain.into_bytes().into())
    }

    /// Digits and their power of ten that are both exact in `f64` divide with one rounding.
    #[inline]
    fn short_decimal(self, cell: &[u8]) -> Option<f64> {
        const POWERS: [f64; 16] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
        let (sign, digits) = cell.strip_prefix(b"-").map_or((1.0, cell), |digits| (-1.0, digits));
        if digits.len() >= POWERS.len() || !digits.last()?.is_ascii_digit() {
            return None;
        }
        let (mut whole, mut places) = (0i64, 0);
        for (index, &byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => whole = whole * 10 + i64::from(byte - b'0'),
                _ if byte == self.decimal && places == 0 => places = digits.len() - 1 - index,
                _ => return None,
            }
        }
        Some(sign * whole as f64 / POWERS[places])
    }

    fn unusual_float(self, cell: &str) -> Option<f64> {
        let usual = if self.decimal == b'.' { cell.parse().ok() } else { None };
        usual.or_else(|| self.plain(cell)?.parse().ok()).or_else(|| {
            UNKNOWN.iter().any(|word| word.eq_ignore_ascii_case(cell)).then_some(f64::NAN)
        })
    }

    /// The cell as Rust writes numbers, unless its marks are misplaced.
    fn plain(self, cell: &str) -> Option<String> {
        let (decimal, other) = if self.decimal == b'.' { ('.', ',') } else { (',', '.') };
        let cell = cell.strip_prefix('\'').and_then(|cell| cell.strip_suffix('\'')).unwrap_or(cell);
        let negative = cell.strip_prefix(['-', '\u{2212}']);
        let digits = negative.unwrap_or(cell);
        let (whole, fraction) = digits.split_once(decimal).unzip();
        let whole = whole.unwrap_or(digits);
        let mut plain = String::from(if negative.is_some() { "-" } else { "" });
        if let Some(mark) = whole.chars().find(|&mark| mark == other || SPACERS.contains(&mark)) {
            let mut groups = whole.split(mark);
            let leads = groups
                .next()
                .is_some_and(|lead| (1..=3).contains(&lead.len()) && !lead.starts_with('0'));
            let is_certain =
                self.groups || mark != other || fraction.is_some() || groups.clone().count() > 1;
            if !(leads && is_certain && groups.all(|group| group.len() == 3)) {
                return None;
            }
            plain.extend(whole.split(mark));
        } else {
            plain.push_str(whole);
        }
        if let Some(fraction) = fraction {
            if fraction.is_empty() {
                return None;
            }
            plain.push('.');
            // Fortran marks the exponent of a double with D.
            plain.extend(
                fraction
                    .chars()
                    .map(|letter| if matches!(letter, 'd' | 'D') { 'e' } else { letter }),
            );
        }
        Some(plain)
    }
}

/// Whether a cell that is not empty is a number in either notation.
pub(super) fn is_numeric(cell: &[u8]) -> bool {
    !matches!(cell, b"" | b"-")
        && Notation::POINT.float(cell).or_else(|| Notation::COMMA.float(cell)).is_some()
}
