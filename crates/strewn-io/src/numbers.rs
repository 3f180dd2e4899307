//! Numbers of any type at a regular distance from each other, to and from `f64`.
//!
//! `strewn::strided` cannot serve: its casts truncate where files need the nearest value, and it
//! swaps no bytes. A step of records is also too short to repay planning for each of its fields.

use strewn::{DType, Element, bf16, f16, with_element};

/// Where one value lies in each row of some bytes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Lane {
    pub(crate) dtype: DType,
    pub(crate) start: usize,
    pub(crate) stride: usize,
}

impl Lane {
    pub(crate) fn packed(dtype: DType) -> Self {
        Self { dtype, start: 0, stride: dtype.size() }
    }
}

pub(crate) fn load(bytes: &[u8], lane: Lane, values: &mut [f64]) {
    with_element!(lane.dtype, T => {
        for (value, row) in values.iter_mut().zip(bytes.chunks_exact(lane.stride)) {
            let stored: T = bytemuck::pod_read_unaligned(&row[lane.start..][..size_of::<T>()]);
            *value = Element::to_f64(stored);
        }
    });
}

/// Stores the nearest value that the lane's type has.
pub(crate) fn store(values: &[f64], lane: Lane, bytes: &mut [u8]) {
    macro_rules! put {
        ($convert:expr) => {
            for (&value, row) in values.iter().zip(bytes.chunks_exact_mut(lane.stride)) {
                let stored = $convert(value).to_ne_bytes();
                row[lane.start..][..stored.len()].copy_from_slice(&stored);
            }
        };
    }
    match lane.dtype {
        DType::Bool => put!(|value| u8::from(value >= 0.5)),
        DType::I8 => put!(|value| nearest(value) as i8),
        DType::I16 => put!(|value| nearest(value) as i16),
        DType::I32 => put!(|value| nearest(value) as i32),
        DType::I64 => put!(|value| nearest(value) as i64),
        DType::U8 => put!(|value| nearest(value) as u8),
        DType::U16 => put!(|value| nearest(value) as u16),
        DType::U32 => put!(|value| nearest(value) as u32),
        DType::U64 => put!(|value| nearest(value) as u64),
        DType::F16 => put!(f16::from_f64),
        DType::BF16 => put!(bf16::from_f64),
        DType::F32 => put!(|value| value as f32),
        DType::F64 => put!(f64::from),
    }
}

/// From here on, not every integer is an `f64`.
const EXACT: f64 = (1u64 << 53) as f64;

/// The nearest integer. `round_ties_even` is a library call on the x86-64 baseline.
#[inline(always)]
pub(crate) fn nearest(value: f64) -> f64 {
    let shift = (EXACT / 2.0).copysign(value);
    if value.abs() < EXACT / 2.0 { (value + shift) - shift } else { value }
}

/// Copies a lane into another of the same type, bit for bit.
pub(crate) fn copy(source: &[u8], from: Lane, target: &mut [u8], to: Lane) {
    macro_rules! each {
        ($size:literal) => {
            for (row, slot) in
                source.chunks_exact(from.stride).zip(target.chunks_exact_mut(to.stride))
            {
                slot[to.start..][..$size].copy_from_slice(&row[from.start..][..$size]);
            }
        };
    }
    match from.dtype.size() {
        1 => each!(1),
        2 => each!(2),
        4 => each!(4),
        _ => each!(8),
    }
}

/// The values that a field can store.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) dtype: DType,
    pub(crate) low: f64,
    pub(crate) high: f64,
    /// Whether values between two that it stores may be rounded.
    pub(crate) rounds: bool,
}

impl Limits {
    pub(crate) fn of(dtype: DType) -> Self {
        let range = with_element!(dtype, T => [T::LOWEST, T::HIGHEST].map(Element::to_f64));
        Self { dtype, low: range[0], high: range[1], rounds: false }
    }

    fn allow(self, value: f64) -> bool {
        let is_inside = self.low <= value && value <= self.high;
        match self.dtype {
            DType::F64 => true,
            DType::F32 => self.rounds || f64::from(value as f32) == value || value.is_nan(),
            _ => is_inside && (self.rounds || nearest(value) == value),
        }
    }
}

/// The first row whose number `limits` do not allow, and that number.
pub(crate) fn misfit(bytes: &[u8], lane: Lane, limits: Limits) -> Option<(usize, f64)> {
    const STEP: usize = 1024;
    let dtype = lane.dtype;
    let own = Limits::of(lane.dtype);
    let is_same = dtype == limits.dtype && limits.low <= own.low && own.high <= limits.high;
    if is_same || (dtype == DType::U8 && all_bytes_fit(bytes, limits)) {
        return None;
    }
    // Values change type by way of `f64`, which would round the largest integers.
    let is_rounded = |value: f64| !dtype.is_float() && value.abs() >= EXACT;
    let mut values = [0.0; STEP];
    bytes.chunks(lane.stride.saturating_mul(STEP)).enumerate().find_map(|(step, bytes)| {
        let values = &mut values[..bytes.len() / lane.stride];
        load(bytes, lane, values);
        let index = values.iter().position(|&value| !limits.allow(value) || is_rounded(value))?;
        Some((step * STEP + index, values[index]))
    })
}

fn all_bytes_fit(bytes: &[u8], limits: Limits) -> bool {
    let highest = bytes.iter().fold(0, |highest, &byte| byte.max(highest));
    limits.allow(0.0) && limits.allow(highest.into())
}
