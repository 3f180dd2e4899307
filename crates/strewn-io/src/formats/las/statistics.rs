//! What a header and its records say about the points, counted from the points themselves.

use strewn::{DType, Element};

use super::container::Container;
use super::fields::{self, DESCRIPTORS, Descriptor, Extra, HAS_MAX, HAS_MIN, MAX, MIN, OPTIONS};
use super::header::{FIRST_EXTENDED_FORMAT, Header, POINT_LEN};
use crate::cloud::Metadata;
use crate::error::Result;
use crate::records::Field;

/// With a field's name, the key of the metadata that has its range in the points read so far.
pub(super) const SPAN_KEY: &str = "las.span.";
const SIGN: u64 = 1 << 63;

/// The bounds, and how many points have each return number.
pub(super) struct PointStats {
    pub(super) low: [i32; 3],
    pub(super) high: [i32; 3],
    pub(super) returns: [usize; 16],
}

impl PointStats {
    pub(super) const EMPTY: Self =
        Self { low: [i32::MAX; 3], high: [i32::MIN; 3], returns: [0; 16] };

    pub(super) fn of(records: &[u8], header: &Header) -> Self {
        let mask = if header.point_format() < FIRST_EXTENDED_FORMAT { 0x07 } else { 0x0f };
        let mut stats = Self::EMPTY;
        for record in records.chunks_exact(header.get(POINT_LEN)) {
            stats.returns[usize::from(record[14] & mask)] += 1;
            for (axis, &stored) in record[..12].as_chunks().0.iter().enumerate() {
                stats.low[axis] = stats.low[axis].min(i32::from_le_bytes(stored));
                stats.high[axis] = stats.high[axis].max(i32::from_le_bytes(stored));
            }
        }
        stats
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.low = std::array::from_fn(|axis| self.low[axis].min(other.low[axis]));
        self.high = std::array::from_fn(|axis| self.high[axis].max(other.high[axis]));
        self.returns = std::array::from_fn(|number| self.returns[number] + other.returns[number]);
    }
}

/// The lowest and the highest [`rank`] of some values.
type Span = [u64; 2];
const NO_VALUES: Span = [u64::MAX, 0];

/// An integer that sorts as the value does, from the eight bytes that a descriptor gives a value.
fn rank(dtype: DType, bits: u64) -> u64 {
    match dtype {
        DType::F32 | DType::F64 if bits & SIGN != 0 => !bits,
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => bits,
        _ => bits ^ SIGN,
    }
}

fn unrank(dtype: DType, ranked: u64) -> u64 {
    if dtype.is_float() && ranked & SIGN == 0 {
        !ranked
    } else if dtype.is_float() {
        ranked ^ SIGN
    } else {
        rank(dtype, ranked)
    }
}

fn times(span: Span) -> [f64; 2] {
    if span == NO_VALUES {
        [0.0; 2]
    } else {
        span.map(|end| f64::from_bits(unrank(DType::F64, end)))
    }
}

fn is_in_week(span: Span) -> bool {
    times(span).iter().all(|time| (0.0..=604_800.0).contains(time))
}

/// One value of each record, whose range the file states.
#[derive(Clone)]
struct FieldRange {
    field: Field,
    lane: usize,
    no_data: Option<u64>,
    /// Its place among the descriptors, or none for the time.
    descriptor: Option<usize>,
    span: Span,
}

impl FieldRange {
    fn key(&self) -> String {
        format!("{SPAN_KEY}{}.{}", self.field.name, self.lane)
    }

    fn span_bytes(&self) -> Vec<u8> {
        self.span.map(u64::to_le_bytes).concat()
    }

    fn take(&mut self, records: &[u8], record_len: usize) {
        let [mut low, mut high] = self.span;
        let no_data = self.no_data;
        let start = self.field.start + self.lane * self.field.dtype.size();
        macro_rules! each {
            ($type:ty, $widen:expr) => {
                for record in records.chunks_exact(record_len) {
                    let dtype = <$type>::DTYPE;
                    let bytes = &record[start..start + size_of::<$type>()];
                    let bits: u64 = $widen(<$type>::from_le_bytes(bytes.as_chunks().0[0]));
                    let is_nan = dtype.is_float() && f64::from_bits(bits).is_nan();
                    if !is_nan && no_data != Some(bits) {
                        (low, high) = (low.min(rank(dtype, bits)), high.max(rank(dtype, bits)));
                    }
                }
            };
        }
        match self.field.dtype {
            DType::U8 => each!(u8, u64::from),
            DType::U16 => each!(u16, u64::from),
            DType::U32 => each!(u32, u64::from),
            DType::I8 => each!(i8, |value| value as u64),
            DType::I16 => each!(i16, |value| value as u64),
            DType::I32 => each!(i32, |value| value as u64),
            DType::I64 => each!(i64, |value| value as u64),
            DType::F32 => each!(f32, |value| f64::from(value).to_bits()),
            DType::F64 => each!(f64, f64::to_bits),
            _ => each!(u64, u64::from),
        }
        self.span = [low, high];
    }

    fn state_in(&self, descriptor: &mut Descriptor) {
        if self.span == NO_VALUES {
            descriptor[OPTIONS] &= !(HAS_MIN | HAS_MAX);
        }
        for (flag, start, end) in [(HAS_MIN, MIN, self.span[0]), (HAS_MAX, MAX, self.span[1])] {
            if descriptor[OPTIONS] & flag != 0 {
                let bits = unrank(self.field.dtype, end).to_le_bytes();
                descriptor[start + 8 * self.lane..][..8].copy_from_slice(&bits);
            }
        }
    }
}

/// The range of the times, and of each extra value whose descriptor states one.
#[derive(Clone, Default)]
pub(super) struct Ranges {
    fields: Vec<FieldRange>,
    record_len: usize,
}

impl Ranges {
    /// The ranges of no points.
    pub(super) fn new(header: &Header, extras: &[Extra]) -> Result<Self> {
        let standard = fields::standard(header.point_format())?.0;
        let time = standard.into_iter().find(|field| field.name == "gps_time");
        let of =
            |field| FieldRange { field, lane: 0, no_data: None, descriptor: None, span: NO_VALUES };
        // A time of zero means that there is none.
        let mut fields =
            Vec::from_iter(time.map(|time| FieldRange { no_data: Some(0), ..of(time) }));
        for extra in extras.iter().filter(|extra| extra.has(HAS_MIN | HAS_MAX)) {
            fields.extend((0..extra.field.width).map(|lane| FieldRange {
                lane,
                no_data: extra.no_data_bits(lane),
                descriptor: Some(extra.index),
                ..of(extra.field.clone())
            }));
        }
        Ok(Self { fields, record_len: header.get(POINT_LEN) })
    }

    pub(super) fn take(&mut self, records: &[u8]) {
        self.fields.iter_mut().for_each(|range| range.take(records, self.record_len));
    }

    pub(super) fn add(&mut self, other: &Self) {
        for (own, other) in self.fields.iter_mut().zip(&other.fields) {
            own.span = [own.span[0].min(other.span[0]), own.span[1].max(other.span[1])];
        }
    }

    /// The earliest time and the latest.
    pub(super) fn times(&self) -> [f64; 2] {
        let time = self.fields.iter().find(|range| range.descriptor.is_none());
        times(time.map_or(NO_VALUES, |time| time.span))
    }

    pub(super) fn keep_in(&self, metadata: &mut Metadata) {
        metadata.extend(self.fields.iter().map(|range| (range.key(), range.span_bytes())));
    }

    /// States each range that differs from the one that was read. The others stay as their writer
    /// gave them, so that a copy has its source's bytes.
    pub(super) fn state_in(&self, container: &mut Container, read: &Metadata) {
        let is_changed = |one: &&FieldRange| read.get(&one.key()) != Some(&one.span_bytes());
        for range in self.fields.iter().filter(is_changed) {
            if let Some(index) = range.descriptor {
                let mut all =
                    container.find_mut(DESCRIPTORS).flat_map(|data| data.as_chunks_mut().0);
                all.nth(index).into_iter().for_each(|descriptor| range.state_in(descriptor));
            } else {
                container.header.set_times(times(range.span));
                // A source that passed the end of its week has said what its times are.
                let before =
                    read.get(&range.key()).and_then(|bytes| bytes.as_chunks().0.try_into().ok());
                let before = before.map_or(NO_VALUES, |span: [_; 2]| span.map(u64::from_le_bytes));
                if is_in_week(before) && !is_in_week(range.span) {
                    container.header.set_standard_time();
                }
            }
        }
    }
}
