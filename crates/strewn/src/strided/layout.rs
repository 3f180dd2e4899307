//! Where an array's elements lie, apart from the memory that holds them.

use std::fmt;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::error::{Error, Result, ensure};
use crate::{DType, memory};

/// The most axes that an array may have.
pub const MAX_DIMS: usize = 32;

/// One value for each axis. Usual arrays need no allocation, and their layouts are cheap to move.
pub(super) type PerAxis<T> = SmallVec<[T; 4]>;

/// An array's data type, byte order, shape and strides.
///
/// Strides are in bytes, and may be zero or negative. Every layout's size and offsets fit `isize`.
#[derive(Clone, PartialEq, Eq)]
pub struct Layout {
    dtype: DType,
    swapped: bool,
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
}

impl Layout {
    /// A layout with these strides, in bytes.
    ///
    /// # Errors
    /// [`Error::Shape`] if there is not one stride for each axis. [`Error::Overflow`] past
    /// [`MAX_DIMS`], or if the size or an offset does not fit `isize`.
    pub fn new(dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut layout = Self::unstrided(dtype, shape)?;
        ensure!(
            strides.len() == shape.len(),
            Shape,
            "shape {shape:?} and strides {strides:?} differ in length"
        );
        let mut span = dtype.size();
        for (axis, (&len, &stride)) in shape.iter().zip(strides).enumerate() {
            layout.strides[axis] = stride;
            span = span.saturating_add(len.saturating_sub(1).saturating_mul(stride.unsigned_abs()));
        }
        ensure!(
            isize::try_from(span).is_ok(),
            Overflow,
            "the offsets of shape {shape:?} with strides {strides:?} overflow"
        );
        Ok(layout)
    }

    /// A row-major layout with no gaps.
    ///
    /// # Errors
    /// [`Error::Overflow`] past [`MAX_DIMS`], or if the size does not fit `isize`.
    pub fn contiguous(dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self::unstrided(dtype, shape)?.packed((0..shape.len()).rev()))
    }

    /// The best layout for an elementwise result: the shape that `inputs` broadcast to, with no
    /// gaps, and with its axes in the order that theirs have in memory.
    ///
    /// # Errors
    /// [`Error::Shape`] if the shapes do not broadcast. [`Error::Overflow`] if the size does not
    /// fit `isize`.
    pub fn for_result(dtype: DType, inputs: &[&Self]) -> Result<Self> {
        let shape = common_shape(inputs)?;
        let ndim = shape.len();
        let mut order = PerAxis::new();
        for axis in (0..ndim).rev() {
            order.push(axis);
            sink_last(&mut order, |&a, &b| {
                let strides = |input: &&Self| [a, b].map(|axis| input.stride_within(ndim, axis));
                is_faster(inputs.iter().map(strides))
            });
        }
        Ok(Self::unstrided(dtype, &shape)?.packed(order.iter().copied()))
    }

    /// This shape with all strides zero.
    fn unstrided(dtype: DType, shape: &[usize]) -> Result<Self> {
        let ndim = shape.len();
        ensure!(ndim <= MAX_DIMS, Overflow, "shape {shape:?} has more than {MAX_DIMS} axes");
        let bytes = shape.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len.max(1)));
        ensure!(
            isize::try_from(bytes).is_ok(),
            Overflow,
            "the size of shape {shape:?} in {dtype} overflows"
        );
        Ok(Self {
            dtype,
            swapped: false,
            shape: PerAxis::from_slice(shape),
            strides: smallvec![0; ndim],
        })
    }

    fn packed(mut self, innermost_first: impl Iterator<Item = usize>) -> Self {
        let mut stride = self.dtype.size();
        for axis in innermost_first {
            self.strides[axis] = stride as isize;
            stride *= self.shape[axis].max(1);
        }
        self
    }

    /// The same layout, with each element's bytes in the other order than this processor's if
    /// `swapped` is set.
    #[must_use]
    #[inline]
    pub fn with_swapped_bytes(mut self, swapped: bool) -> Self {
        self.swapped = swapped && self.dtype.size() > 1;
        self
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether each element's bytes are in the other order than this processor's.
    #[inline]
    pub fn has_swapped_bytes(&self) -> bool {
        self.swapped
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.shape.len()
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes from one element to the next along each axis.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether an axis has length zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// Whether the elements are in row-major order, with no gaps.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = self.dtype.size();
        let follows = |(len, stride): (usize, isize)| {
            let follows = len == 1 || stride == expected as isize;
            expected *= len;
            follows
        };
        self.is_empty() || self.axes().rev().all(follows)
    }

    pub(super) fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    /// The stride along `axis` of a broadcast to `ndim` axes.
    pub(super) fn stride_within(&self, ndim: usize, axis: usize) -> isize {
        let own = (axis + self.ndim()).checked_sub(ndim);
        own.filter(|&own| self.shape[own] > 1).map_or(0, |own| self.strides[own])
    }

    /// The bytes that the elements lie among, counted from the first element.
    pub(super) fn span(&self) -> Range<isize> {
        if self.is_empty() {
            return 0..0;
        }
        self.axes().fold(0..self.dtype.size() as isize, |span, (len, stride)| {
            let reach = (len - 1) as isize * stride;
            span.start + reach.min(0)..span.end + reach.max(0)
        })
    }

    /// Proves that no two elements share a byte.
    pub(super) fn expect_disjoint(&self) -> Result<()> {
        ensure!(
            !self.overlaps_itself()?,
            Argument,
            "the output of shape {:?} with strides {:?} overlaps itself",
            self.shape(),
            self.strides()
        );
        Ok(())
    }

    fn overlaps_itself(&self) -> Result<bool> {
        if self.is_contiguous() {
            return Ok(false);
        }
        let size = self.dtype.size();
        let mut axes: PerAxis<_> = self.axes().filter(|&(len, _)| len > 1).collect();
        axes.sort_unstable_by_key(|&(_, stride)| stride.unsigned_abs());
        // An axis that steps over all the faster ones cannot make elements meet.
        let mut span = size;
        let mut tangled = 0;
        for (axis, &(len, stride)) in axes.iter().enumerate() {
            tangled = if stride.unsigned_abs() < span { axis + 1 } else { tangled };
            span += (len - 1) * stride.unsigned_abs();
        }
        if tangled == 0 {
            return Ok(false);
        }
        // The others interleave, which slicing never causes. Only their offsets can tell.
        let (shape, strides): (Vec<_>, Vec<_>) = axes[..tangled].iter().copied().unzip();
        let inner = Self::new(self.dtype, &shape, &strides)?;
        if strides[0].unsigned_abs() < size || inner.len() * size > inner.span().len() {
            return Ok(true);
        }
        let mut offsets = Vec::new();
        memory::reserve(&mut offsets, inner.len())?;
        offsets.push(0);
        for (len, stride) in inner.axes() {
            let known = offsets.len();
            for at in 0..known * (len - 1) {
                offsets.push(offsets[at] + stride);
            }
        }
        offsets.sort_unstable();
        Ok(offsets.windows(2).any(|pair| pair[0].abs_diff(pair[1]) < size))
    }

    /// A bit for each of `axes`.
    pub(super) fn axis_set(&self, axes: &[usize]) -> Result<u64> {
        let shape = self.shape();
        axes.iter().try_fold(0, |set, &axis| {
            ensure!(axis < self.ndim(), Argument, "shape {shape:?} has no axis {axis}");
            ensure!(
                set >> axis & 1 == 0,
                Argument,
                "axis {axis} of shape {shape:?} is repeated in {axes:?}"
            );
            Ok(set | 1 << axis)
        })
    }

    /// The same elements' type and byte order, with other axes.
    pub(super) fn with_axes(&self, axes: impl Iterator<Item = (usize, isize)>) -> Result<Self> {
        let (shape, strides): (PerAxis<_>, PerAxis<_>) = axes.unzip();
        Ok(Self::new(self.dtype, &shape, &strides)?.with_swapped_bytes(self.swapped))
    }

    pub(super) fn permute(&self, order: &[usize]) -> Result<Self> {
        ensure!(
            self.axis_set(order)?.count_ones() as usize == self.ndim(),
            Argument,
            "the order {order:?} misses an axis of shape {:?}",
            self.shape()
        );
        self.with_axes(order.iter().map(|&axis| (self.shape[axis], self.strides[axis])))
    }

    /// The layout of a slice, and the offset of its first element.
    pub(super) fn slice(
        &self,
        axis: usize,
        range: Range<usize>,
        step: isize,
    ) -> Result<(Self, isize)> {
        self.axis_set(&[axis])?;
        ensure!(step != 0, Argument, "the step of a slice cannot be zero");
        ensure!(
            range.start <= range.end && range.end <= self.shape[axis],
            Selection,
            "the range {range:?} is outside axis {axis} of shape {:?}",
            self.shape()
        );
        let mut layout = self.clone();
        let stride = self.strides[axis];
        layout.shape[axis] = range.len().div_ceil(step.unsigned_abs());
        if layout.shape[axis] > 1 {
            layout.strides[axis] = stride * step;
        }
        let first = if step > 0 { range.start } else { range.end.saturating_sub(1) };
        let offset = if layout.is_empty() { 0 } else { first as isize * stride };
        Ok((layout, offset))
    }

    pub(super) fn expect_broadcasts_to(&self, shape: &[usize]) -> Result<()> {
        let mut pairs = self.shape().iter().rev().zip(shape.iter().rev());
        ensure!(
            self.ndim() <= shape.len() && pairs.all(|(&own, &len)| own == len || own == 1),
            Shape,
            "shape {:?} does not broadcast to shape {shape:?}",
            self.shape()
        );
        Ok(())
    }

    pub(super) fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        self.expect_broadcasts_to(shape)?;
        let stride = |(axis, &len)| (len, self.stride_within(shape.len(), axis));
        self.with_axes(shape.iter().enumerate().map(stride))
    }

    /// This output of a reduction of `shape`, with an axis of length 1 for each one in `reduced`.
    pub(super) fn with_reduced_axes(&self, shape: &[usize], reduced: u64) -> Result<Self> {
        let keeps_axes = self.ndim() == shape.len();
        let expected = reduced_shape(shape, reduced, keeps_axes);
        ensure!(
            self.shape == expected,
            Shape,
            "the output has shape {:?}, but reducing shape {shape:?} gives {expected:?}",
            self.shape()
        );
        let mut own = self.axes();
        let is_present = |axis: usize| keeps_axes || reduced >> axis & 1 == 0;
        let next = |axis| is_present(axis).then(|| own.next()).flatten().unwrap_or((1, 0));
        self.with_axes((0..shape.len()).map(next))
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = self.dtype;
        let order = if self.swapped { "byte-swapped " } else { "" };
        write!(formatter, "{order}{dtype} {:?} with strides {:?}", self.shape(), self.strides())
    }
}

/// The shape that all `layouts` broadcast to.
pub(super) fn common_shape(layouts: &[&Layout]) -> Result<PerAxis<usize>> {
    let ndim = layouts.iter().map(|layout| layout.ndim()).max().unwrap_or(0);
    let mut shape: PerAxis<usize> = smallvec![1; ndim];
    for layout in layouts {
        for (common, &len) in shape[ndim - layout.ndim()..].iter_mut().zip(layout.shape()) {
            if *common == 1 {
                *common = len;
            } else if len != 1 && len != *common {
                let shapes: Vec<_> = layouts.iter().map(|it| format!("{:?}", it.shape())).collect();
                let shapes = shapes.join(" and ");
                return Err(Error::Shape(format!("shapes {shapes} do not broadcast")));
            }
        }
    }
    Ok(shape)
}

pub(super) fn reduced_shape(shape: &[usize], reduced: u64, keep_axes: bool) -> PerAxis<usize> {
    let kept = |(axis, &len): (usize, &usize)| match reduced >> axis & 1 {
        0 => Some(len),
        _ => keep_axes.then_some(1),
    };
    shape.iter().enumerate().filter_map(kept).collect()
}

/// Whether the first of two axes is the faster in memory, by the first operand that can tell.
pub(super) fn is_faster(strides: impl Iterator<Item = [isize; 2]>) -> Option<bool> {
    let mut sizes = strides.map(|pair| pair.map(isize::unsigned_abs));
    sizes.find(|&[a, b]| a != 0 && b != 0 && a != b).map(|[a, b]| a < b)
}

/// One step of an insertion sort, for an order in which some pairs cannot be compared.
pub(super) fn sink_last<T>(axes: &mut [T], precedes: impl Fn(&T, &T) -> Option<bool>) {
    let Some((last, earlier)) = axes.split_last() else { return };
    let mut place = earlier.len();
    for (at, other) in earlier.iter().enumerate().rev() {
        match precedes(last, other) {
            Some(true) => place = at,
            Some(false) => break,
            None => {}
        }
    }
    axes[place..].rotate_right(1);
}
