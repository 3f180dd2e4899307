//! What each instruction set gives the register tile.

/// An instruction that adds two products to each sum, with proof that the processor has it.
///
/// # Safety
/// A `Vector` must be `LANES` words, in which any bits are valid, and as wide as the vector of
/// `f32` in the `TileShape` that it serves.
pub(crate) unsafe trait PairProduct: Copy + Sync {
    type Vector: Copy;
    const LANES: usize = size_of::<Self::Vector>() / size_of::<u32>();
    /// The most vectors in a row of a tile. Six rows of two leave one of 16 registers spare.
    const WIDEST: usize = if Self::LANES == 8 { 2 } else { 4 };

    /// Whether [`Self::dot`] is one instruction.
    const IS_FUSED: bool;

    /// Runs an `#[inline(always)]` closure with the instructions enabled.
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;
    fn splat(self, word: u32) -> Self::Vector;
    fn dot(self, sums: Self::Vector, left: Self::Vector, right: Self::Vector) -> Self::Vector;
    /// `total + sums * column * row`, where `sums` are integers and the rest are floats.
    fn add_scaled(
        self,
        total: Self::Vector,
        sums: Self::Vector,
        column: Self::Vector,
        row: Self::Vector,
    ) -> Self::Vector;
}
