//! A convolution's input rows, in the type that it multiplies or in a narrower one.

use crate::simd::{prefetch_row, vectorized};
use crate::{Element, Rows};

/// Rows are fetched this many ahead of their conversion.
const AHEAD: usize = 6;

type Widen<I> = fn(Rows<'_, u8>, &[u32], &mut [I]);

#[derive(Clone, Copy)]
pub(super) struct Source<'a, I> {
    /// The rows as bytes.
    pub(super) bytes: Rows<'a, u8>,
    pub(super) width: usize,
    /// Unless they are of type `I`: converts the rows with these numbers, one after another.
    pub(super) widen: Option<Widen<I>>,
}

impl<'a, I: Element> Source<'a, I> {
    pub(super) fn direct(rows: Rows<'a, I>) -> Self {
        Self { bytes: as_bytes(rows), width: rows.width(), widen: None }
    }

    pub(super) fn of<S: Element<Wide = I>>(rows: Rows<'a, S>) -> Self {
        let widen = (S::DTYPE != I::DTYPE).then_some(widen::<S> as _);
        Self { bytes: as_bytes(rows), width: rows.width(), widen }
    }
}

pub(super) fn as_bytes<S: Element>(rows: Rows<'_, S>) -> Rows<'_, u8> {
    Rows::new(
        bytemuck::cast_slice(rows.data()),
        rows.rows(),
        rows.width().saturating_mul(size_of::<S>()),
    )
    .expect("these are the same rows")
}

fn widen<S: Element>(bytes: Rows<'_, u8>, sources: &[u32], out: &mut [S::Wide]) {
    let values = bytemuck::cast_slice::<_, S>(bytes.data());
    let width = bytes.width() / size_of::<S>();
    vectorized(
        #[inline(always)]
        || {
            for (at, (&source, out)) in
                sources.iter().zip(out.chunks_exact_mut(width.max(1))).enumerate()
            {
                if let Some(&later) = sources.get(at + AHEAD) {
                    prefetch_row(values.as_ptr().wrapping_add(later as usize * width), width);
                }
                widen_row(&values[source as usize * width..][..width], out);
            }
        },
    );
}

/// Both must have one length. In blocks, since a vectorised loop of unknown length is slow to start.
#[inline(always)]
pub(super) fn widen_row<S: Element>(from: &[S], to: &mut [S::Wide]) {
    let (blocks, rest) = from.as_chunks::<16>();
    let (places, last) = to.as_chunks_mut::<16>();
    for (to, from) in places.iter_mut().zip(blocks) {
        let from = *from;
        for at in 0..16 {
            to[at] = from[at].widen();
        }
    }
    let (blocks, rest) = rest.as_chunks::<8>();
    let (places, last) = last.as_chunks_mut::<8>();
    if let ([to], &[from]) = (places, blocks) {
        *to = from.map(S::widen);
    }
    for (to, from) in last.iter_mut().zip(rest) {
        *to = from.widen();
    }
}
