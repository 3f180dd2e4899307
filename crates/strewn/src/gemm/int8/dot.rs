//! What each instruction set gives the register tile.

/// The input channels that one instruction adds to a sum.
pub(crate) const STEP: usize = 4;

/// An instruction that adds four products to each sum, with proof that the processor has it.
///
/// # Safety
/// A `Vector` must be `LANES` sums, or as many groups of four bytes, and any bits must be valid.
pub(crate) unsafe trait DotProduct: Copy + Sync {
    type Vector: Copy;
    const LANES: usize = size_of::<Self::Vector>() / size_of::<i32>();
    /// The most vectors in a row of a register tile.
    const WIDEST: usize;
    /// Whether there are only 16 registers, of which the widest tile must spare some.
    const HAS_FEW_REGISTERS: bool = Self::WIDEST == 3;

    /// Runs an `#[inline(always)]` closure with the instructions enabled.
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;
    fn splat(self, inputs: i32) -> Self::Vector;
    fn dot(self, sums: Self::Vector, inputs: Self::Vector, weights: Self::Vector) -> Self::Vector;
}

/// Whether an instruction gives exact sums here, in every lane and at the ends of the ranges.
#[cfg(target_arch = "x86_64")]
pub(super) fn is_exact<D: DotProduct>(dots: D) -> bool {
    let sums: [i32; 16] = std::array::from_fn(|lane| (lane as i32 - 8) << 20);
    let weights: [i8; 64] =
        std::array::from_fn(|at| [-128, 127, at as i8, -1][at / 2 % 3 + at / 32]);
    [[127u8; STEP], [0, 1, 126, 77]].into_iter().all(|inputs| {
        let mut found = [0; 16];
        // SAFETY: no vector is longer than these arrays, and any bits are valid.
        dots.enter(|| unsafe {
            let [sums, weights] = [sums.as_ptr().cast::<D::Vector>(), weights.as_ptr().cast()];
            let inputs = dots.splat(i32::from_ne_bytes(inputs));
            let totals = dots.dot(sums.read_unaligned(), inputs, weights.read_unaligned());
            found.as_mut_ptr().cast::<D::Vector>().write_unaligned(totals);
        });
        (0..D::LANES).all(|lane| {
            let terms = inputs.iter().zip(&weights[lane * STEP..]);
            found[lane] == terms.fold(sums[lane], |sum, (&a, &b)| sum + i32::from(a) * i32::from(b))
        })
    })
}
