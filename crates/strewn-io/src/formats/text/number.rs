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
        self.usual_float(cell).or_else(|| self.unusual_float(str::from_utf8(cell).ok()?))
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
        if self.decimal == b'.' && self.usual_float(cell).is_some_and(f64::is_finite) {
            return Some(cell.into());
        }
        let plain = self.plain(str::from_utf8(cell).ok()?)?;
        plain.parse().is_ok_and(f64::is_finite).then(|| plain.into_bytes().into())
    }

    /// A number with no grouping, whose last character is a digit.
    #[inline]
    fn usual_float(self, cell: &[u8]) -> Option<f64> {
        cell.last().filter(|last| last.is_ascii_digit())?;
        if self.decimal == b'.' {
            return fast_float2::parse(cell).ok();
        }
        let mut copy = [0; 32];
        let copy = copy.get_mut(..cell.len()).filter(|_| !cell.contains(&b'.'))?;
        copy.iter_mut()
            .zip(cell)
            .for_each(|(to, &from)| *to = if from == b',' { b'.' } else { from });
        fast_float2::parse(copy).ok()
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
