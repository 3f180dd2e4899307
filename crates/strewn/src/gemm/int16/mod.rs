//! Products in int16, whose exact sums are scaled and added in `f32`.
//!
//! Each side of a dot product is scaled to the Euclidean norm 32,700. By Cauchy-Schwarz its sum
//! then fits `i32`, whatever its length. An operand is a run of 32-bit words that each hold two
//! values, and then one more word: the bits of the `f32` that undoes the scaling.

#[cfg(test)]
mod plain;
mod product;
pub(crate) mod quantize;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use self::product::PairProduct;
use super::batch::{Gathered, RegisterTile};
use super::tile::{Operands, TALL};
use super::{Batch, Job, Microkernel, Packing, PanelStep, Precision, Prefetcher};
use crate::simd::TileShape;

pub(crate) struct Int16;

impl Precision for Int16 {
    type Input = u32;
    type Weight = u32;
    type Sum = f32;
    const MAY_SPLIT_DEPTH: bool = false;

    fn dispatch<J: Job<Self>>(shape: TileShape, job: J) -> J::Output {
        struct OnTiles<J>(J);
        impl<J: Job<Int16>> Work for OnTiles<J> {
            type Output = J::Output;
            fn run<D: PairProduct>(self, product: D) -> J::Output {
                self.0.run(Tiles(product))
            }
        }
        dispatch(shape, OnTiles(job)).expect("int16 is chosen only where it is available")
    }
}

/// Work that is generic over the instruction.
pub(crate) trait Work {
    type Output;
    fn run<D: PairProduct>(self, product: D) -> Self::Output;
}

/// Runs `work` with the processor's instruction for registers of this shape, if it has one.
#[cfg_attr(not(any(test, target_arch = "x86_64")), expect(unused_variables))]
pub(crate) fn dispatch<W: Work>(shape: TileShape, work: W) -> Option<W::Output> {
    #[cfg(target_arch = "x86_64")]
    {
        use super::int8::x86::{Avx2, Avx512, Vnni256, Vnni512};
        if shape == TileShape::Avx512 {
            if let Some(product) = Vnni512::detect() {
                return Some(work.run(product));
            }
            if let Some(product) = Avx512::detect() {
                return Some(work.run(product));
            }
        }
        if shape == TileShape::Avx2 {
            if let Some(product) = Vnni256::detect() {
                return Some(work.run(product));
            }
            if let Some(product) = Avx2::detect() {
                return Some(work.run(product));
            }
        }
    }
    #[cfg(test)]
    match shape {
        TileShape::Avx2 => return Some(work.run(plain::Plain::<8>)),
        TileShape::Avx512 => return Some(work.run(plain::Plain::<16>)),
        _ => {}
    }
    None
}

/// Whether the instruction for this shape also adds, as VNNI's does. `None` if there is none.
pub(crate) fn is_fused(shape: TileShape) -> Option<bool> {
    struct Ask;
    impl Work for Ask {
        type Output = bool;
        fn run<D: PairProduct>(self, _: D) -> bool {
            D::IS_FUSED
        }
    }
    dispatch(shape, Ask)
}

/// Evaluates an expression with the constant `$vectors` as the width of a panel.
macro_rules! with_width {
    ($panel:expr, $product:ty, $vectors:ident => $work:expr) => {
        with_width!(@ $panel, $product, $vectors, $work, 2 3 4)
    };
    (@ $panel:expr, $product:ty, $vectors:ident, $work:expr, $($width:literal)+) => {
        match $panel {
            $($width if const { $width <= <$product>::WIDEST } => {
                const $vectors: usize = $width;
                $work
            })+
            _ => {
                const $vectors: usize = 1;
                $work
            }
        }
    };
}
pub(crate) use with_width;

/// Adds the operands' product to the `ROWS` rows of `VECTORS` vectors at `from`, and stores them at
/// `to`. A row may be given twice: all are loaded before any is stored.
///
/// # Safety
/// Each of `from` and `to`, and each address that `operands` gives, must be valid for what it stands
/// for. The operands' last step is their scales.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
pub(crate) unsafe fn accumulate<D: PairProduct, const ROWS: usize, const VECTORS: usize>(
    product: D,
    operands: impl Operands<u32>,
    from: impl Fn(usize) -> *const f32,
    to: impl Fn(usize) -> *mut f32,
) {
    let last = operands.depth() - 1;
    let mut held = [[product.splat(0); VECTORS]; ROWS];
    // SAFETY: the caller's promise.
    unsafe {
        let mut step = 0;
        while step + 4 <= last {
            add_step(product, operands, step, &mut held);
            add_step(product, operands, step + 1, &mut held);
            add_step(product, operands, step + 2, &mut held);
            add_step(product, operands, step + 3, &mut held);
            step += 4;
        }
        for step in step..last {
            add_step(product, operands, step, &mut held);
        }
        let columns = load::<D, VECTORS>(operands.vectors(last, VECTORS * D::LANES));
        for row in 0..ROWS {
            let scale = product.splat(*operands.scalar(last, row));
            let totals = load::<D, VECTORS>(from(row).cast());
            for at in 0..VECTORS {
                held[row][at] = product.add_scaled(totals[at], held[row][at], columns[at], scale);
            }
        }
        for row in 0..ROWS {
            to(row).cast::<[D::Vector; VECTORS]>().write_unaligned(held[row]);
        }
    }
}

/// # Safety
/// So many vectors must be readable.
#[inline(always)]
unsafe fn load<D: PairProduct, const VECTORS: usize>(from: *const u32) -> [D::Vector; VECTORS] {
    // SAFETY: the caller's promise, and any bits are a vector.
    unsafe { from.cast::<[D::Vector; VECTORS]>().read_unaligned() }
}

/// # Safety
/// As for [`accumulate`], and `step` must be below the depth.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn add_step<D: PairProduct, const ROWS: usize, const VECTORS: usize>(
    product: D,
    operands: impl Operands<u32>,
    step: usize,
    held: &mut [[D::Vector; VECTORS]; ROWS],
) {
    // SAFETY: the caller's promise.
    unsafe {
        let right = load::<D, VECTORS>(operands.vectors(step, VECTORS * D::LANES));
        for row in 0..ROWS {
            let left = product.splat(*operands.scalar(step, row));
            for vector in 0..VECTORS {
                held[row][vector] = product.dot(held[row][vector], left, right[vector]);
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Tiles<D>(D);

// SAFETY: the tile is as wide as the panel, and takes one word at a time.
unsafe impl<D: PairProduct> Microkernel<Int16> for Tiles<D> {
    const PACKING: Packing = Packing { lanes: D::LANES, widest: D::WIDEST, step: 1 };
    const TILE_SUMS: usize = TALL * D::WIDEST * D::LANES;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.enter(work)
    }

    #[inline(always)]
    unsafe fn multiply(
        self,
        batch: &Batch<u32, f32>,
        step: PanelStep<u32>,
        prefetcher: &mut Prefetcher<'_>,
    ) {
        // SAFETY: the caller's promise.
        with_width!(step.vectors, D, VECTORS => unsafe {
            batch.multiply::<Self, TALL, VECTORS>(self, step, prefetcher);
        });
    }
}

impl<D: PairProduct> RegisterTile<u32, f32> for Tiles<D> {
    type Weight = u32;
    const LANES: usize = D::LANES;

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        operands: Gathered<u32, u32, ROWS>,
        from: impl Fn(usize) -> *const f32,
        to: impl Fn(usize) -> *mut f32,
    ) {
        // SAFETY: the caller's promise, and the depth is not split, so it ends with the scales.
        unsafe { accumulate::<D, ROWS, VECTORS>(self.0, operands, from, to) }
    }
}
