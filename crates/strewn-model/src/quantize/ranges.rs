//! How large each channel's values are, and so where int8 should clip.

use strewn::{Result, Rows, memory};

/// A bin is an eighth of an octave: the exponent, and three bits more.
const SHIFT: u32 = 20;
const BINS: usize = 8 * 64;
/// That of 2^-32, below which a value counts as zero.
const FIRST_BIN: u32 = (127 - 32) << 3;
/// The most rows of one run that are looked at.
const SAMPLE: usize = 1 << 15;
/// A channel with fewer values than this that are not zero has not shown its range.
const ENOUGH: u64 = 64;
/// A clipped value counts this many times, since other inputs will pass those that were seen.
const CAUTION: f64 = 4.0;

/// A histogram of each channel's magnitudes.
#[derive(Debug, Default)]
pub(super) struct Ranges(Vec<u64>);

fn top_of(bin: usize) -> f64 {
    f32::from_bits((FIRST_BIN + bin as u32 + 1) << SHIFT).into()
}

impl Ranges {
    pub(super) fn add(&mut self, rows: Rows<'_, f32>) -> Result<()> {
        if self.0.is_empty() {
            self.0 = memory::zero_rows(rows.width(), BINS)?;
        }
        for row in (0..rows.rows()).step_by((rows.rows() / SAMPLE) | 1) {
            for (counts, value) in self.0.chunks_exact_mut(BINS).zip(rows.row(row)) {
                let bin = (value.abs().to_bits() >> SHIFT).wrapping_sub(FIRST_BIN);
                counts.get_mut(bin as usize).into_iter().for_each(|count| *count += 1);
            }
        }
        Ok(())
    }

    /// Each channel's greatest magnitude, rounded up; zero if all its values were.
    pub(super) fn greatest(&self) -> impl Iterator<Item = f64> {
        let last = |counts: &[u64]| counts.iter().rposition(|&count| count > 0);
        self.0.chunks_exact(BINS).map(move |counts| last(counts).map_or(0.0, top_of))
    }

    /// For each channel the value that 127 should stand for: where clipping the few large values
    /// and rounding the others err least together.
    pub(super) fn limits(&self) -> Vec<f32> {
        let channels = self
            .0
            .chunks_exact(BINS)
            .map(|counts| (best_limit(counts), counts.iter().sum::<u64>()));
        let channels: Vec<_> = channels.collect();
        let mut seen = Vec::from_iter(channels.iter().filter(|each| each.1 > 0).map(|each| each.0));
        seen.sort_by(f64::total_cmp);
        let usual = seen.get(seen.len() / 2).copied().unwrap_or(1.0);
        let chosen =
            |(limit, count): (f64, u64)| if count < ENOUGH { limit.max(usual) } else { limit };
        channels.into_iter().map(|each| chosen(each) as f32).collect()
    }
}

fn best_limit(counts: &[u64]) -> f64 {
    let total = counts.iter().sum::<u64>() as f64;
    let Some(last) = counts.iter().rposition(|&count| count > 0) else { return 0.0 };
    let error = |bin: usize| {
        let beyond =
            (bin + 1..=last).map(|at| counts[at] as f64 * (top_of(at) - top_of(bin)).powi(2));
        total * (top_of(bin) / 127.0).powi(2) / 12.0 + CAUTION * beyond.sum::<f64>()
    };
    let errors = (last.saturating_sub(8 * 8)..=last).map(|bin| (error(bin), bin));
    top_of(errors.min_by(|one, other| one.0.total_cmp(&other.0)).map_or(last, |least| least.1))
}
