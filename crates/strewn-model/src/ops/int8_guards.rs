//! What int8 cannot hold: a NaN is carried as a reserved value, and heavy clipping is refused.

use strewn::coords::KernelMap;
use strewn::exec::Executor;
use strewn::simd::vectorized;
use strewn::{Error, Result, Rows, memory};

use super::value::Features;

/// Stands for NaN. Copies keep it, and as an unsigned byte it wins every maximum.
pub(super) const NAN: i8 = i8::MIN;

/// The most rows that a check for clipping looks at.
const SAMPLE: usize = 1 << 12;
/// A float is far out if it is this many times the end of its calibrated range.
const FAR: f32 = 2.0;
/// Stray points are fewer than this many sampled rows, or than this share of them.
const STRAY_ROWS: usize = 8;
const STRAY_SHARE: f64 = 0.005;
/// Calibration clips far fewer than this share of a layer's values.
const CLIPPED_SHARE: f64 = 0.15;

fn sample<T>(rows: Rows<'_, T>) -> impl ExactSizeIterator<Item = &[T]> {
    (0..rows.rows()).step_by((rows.rows() / SAMPLE) | 1).map(move |row| rows.row(row))
}

fn beyond_calibration(finding: String) -> Result<()> {
    Err(Error::Argument(format!(
        "the int8 model was calibrated on other data: {finding}. Quantize the float model again \
         with data like this among the inputs, or use the float model"
    )))
}

/// Refuses floats that these scales would take far past 127.
pub(super) fn check_range(input: Rows<'_, f32>, scales: &[f32]) -> Result<()> {
    let is_far = |row: &&[f32]| {
        let mut values = row.iter().cycle().zip(scales);
        values.any(|(value, scale)| value.is_finite() && value * scale > FAR * 127.0)
    };
    let far = sample(input).filter(is_far).count();
    let share = far as f64 / sample(input).len().max(1) as f64;
    if far < STRAY_ROWS.min(input.rows()) || share < STRAY_SHARE {
        return Ok(());
    }
    beyond_calibration(format!("{:.1}% of the rows are over {FAR} times its range", 100.0 * share))
}

/// Refuses a layer's output if much of it was clipped.
pub(super) fn check_saturation(output: Rows<'_, i8>, layer: &str) -> Result<()> {
    let clipped_in = |row: &[i8]| row.iter().filter(|value| value.unsigned_abs() == 127).count();
    let clipped: usize = sample(output).map(clipped_in).sum();
    let share = clipped as f64 / (sample(output).len() * output.width()).max(1) as f64;
    if clipped < STRAY_ROWS * output.width() || share < CLIPPED_SHARE {
        return Ok(());
    }
    beyond_calibration(format!("the layer {layer:?} clips {:.0}% of its values", 100.0 * share))
}

pub(super) fn all_finite(values: &[f32]) -> bool {
    vectorized(
        #[inline(always)]
        || values.iter().fold(true, |all, value| all & value.is_finite()),
    )
}

/// Overwrites with NaN each row of a GEMM's output that read one, in its input or its residual.
pub(super) fn spread_nan<T: Copy>(
    inputs: &[Features<'_>],
    map: &KernelMap,
    out: &mut [T],
    nan: T,
    exec: &dyn Executor,
) -> Result<()> {
    let has_nan = |features: Features<'_>, row: usize| match features {
        Features::Float(rows) => !all_finite(rows.row(row)),
        Features::Int8(rows) => rows.row(row).contains(&NAN),
    };
    let mut is_nan = memory::zeros::<u8>(map.targets())?;
    let width = (out.len() / map.targets().max(1)).max(1);
    let pairs = map.pairs(exec)?;
    for (&source, &target) in pairs.sources.iter().zip(&pairs.targets) {
        is_nan[target as usize] |= u8::from(has_nan(inputs[0], source as usize));
    }
    for (row, out) in out.chunks_exact_mut(width).enumerate() {
        if is_nan[row] != 0 || inputs.get(1).is_some_and(|&residual| has_nan(residual, row)) {
            out.fill(nan);
        }
    }
    Ok(())
}
