//! Borrowed arrays of any layout.

use std::marker::PhantomData;
use std::ops::{Deref, Range};

use super::layout::Layout;
use super::plan::Plan;
use crate::element::sealed::Sealed;
use crate::error::{Result, ensure};
use crate::{DType, Element};

/// What a view can hold: any [`Element`], or `bool`.
pub trait Scalar: Copy + Send + Sync + Sealed {
    /// This type, as a value.
    const TYPE: DType;
}

impl<T: Element> Scalar for T {
    const TYPE: DType = T::DTYPE;
}

impl Sealed for bool {}
impl Scalar for bool {
    const TYPE: DType = DType::Bool;
}

/// An array to read. Its constructor proved that every element is inside its buffer.
///
/// It dereferences to its [`Layout`].
#[derive(Debug, Clone)]
pub struct View<'a> {
    start: *mut u8,
    layout: Layout,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: a view is a shared borrow of plain numbers.
unsafe impl Send for View<'_> {}
// SAFETY: as above.
unsafe impl Sync for View<'_> {}

impl<'a> View<'a> {
    /// Views `data` as a row-major array.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if `data` has another length than `shape` needs, and
    /// those of [`Layout::contiguous`].
    pub fn new<T: Scalar>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::filling(std::ptr::from_ref(data).cast_mut(), shape)
    }

    /// Views one value as an array with no axes, which broadcasts to any shape.
    pub fn scalar<T: Scalar>(value: &'a T) -> Self {
        Self::new(std::slice::from_ref(value), &[]).expect("one value fills an empty shape")
    }

    /// Views part of `data`, starting from `data[first]`, with `strides` counted in elements.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if an element is outside `data`, and those of
    /// [`Layout::new`].
    pub fn with_strides<T: Scalar>(
        data: &'a [T],
        first: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        Self::among(std::ptr::from_ref(data).cast_mut(), first, shape, strides)
    }

    /// Views part of `bytes`, starting from `bytes[first]`. Elements need not be aligned.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if an element is outside `bytes`.
    /// [`Error::Argument`](crate::Error::Argument) if a boolean is neither 0 nor 1.
    pub fn from_bytes(bytes: &'a [u8], first: usize, layout: Layout) -> Result<Self> {
        Self::inside(std::ptr::from_ref(bytes).cast_mut(), first, layout)?.with_valid_booleans()
    }

    /// Views foreign memory whose first element is at `start`.
    ///
    /// Such a view may overlap an output, and may hold any non-zero byte as true, in the built-in
    /// operations.
    ///
    /// # Safety
    /// Every element must be readable for `'a`, and nothing but the operation that is given this
    /// view may write one meanwhile. Booleans other than 0 and 1 must not be copied into a
    /// `[bool]`. A view that is given to [`Plan::run`] must hold no such boolean and overlap no
    /// output, because the closure sees it as a slice.
    #[inline]
    pub unsafe fn from_raw_parts(start: *const u8, layout: Layout) -> Self {
        Self { start: start.cast_mut(), layout, borrow: PhantomData }
    }

    fn filling<T: Scalar>(data: *mut [T], shape: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(T::TYPE, shape)?;
        let len = data.len();
        ensure!(layout.len() == len, Shape, "{len} values do not have shape {shape:?}");
        Ok(Self { start: data.cast(), layout, borrow: PhantomData })
    }

    fn among<T: Scalar>(
        data: *mut [T],
        first: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let size = size_of::<T>();
        let strides: Vec<_> = strides.iter().map(|it| it.saturating_mul(size as isize)).collect();
        let bytes = std::ptr::slice_from_raw_parts_mut(data.cast(), data.len() * size);
        Self::inside(bytes, first.saturating_mul(size), Layout::new(T::TYPE, shape, &strides)?)
    }

    fn inside(bytes: *mut [u8], first: usize, layout: Layout) -> Result<Self> {
        let span = layout.span();
        let len = bytes.len();
        ensure!(
            span.start.unsigned_abs() <= first && first.saturating_add(span.end as usize) <= len,
            Shape,
            "{layout:?}, starting at byte {first}, does not stay inside {len} bytes"
        );
        Ok(Self { start: bytes.cast::<u8>().wrapping_add(first), layout, borrow: PhantomData })
    }

    fn with_valid_booleans(self) -> Result<Self> {
        let mut bits = 0;
        if self.dtype() == DType::Bool {
            // A broadcast axis repeats its elements, and may be far longer than the buffer.
            let distinct = self.without_repeats()?;
            Plan::over(distinct.shape(), &[&distinct], 0).for_each_block(0, &mut |at| {
                // SAFETY: this is the offset of an element.
                bits |= unsafe { *self.start.offset(at[0]) };
            });
        }
        ensure!(bits <= 1, Argument, "a boolean of {:?} is neither 0 nor 1", self.layout);
        Ok(self)
    }

    /// The data type, shape and strides.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The view whose axis `i` is axis `order[i]` of this one.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) unless `order` names each axis once.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        Ok(Self { layout: self.layout.permute(order)?, ..*self })
    }

    /// Every `step`th position of `range` along `axis`. A negative step starts from its end.
    ///
    /// # Errors
    /// [`Error::Selection`](crate::Error::Selection) if the range is outside the axis.
    /// [`Error::Argument`](crate::Error::Argument) if there is no such axis, or the step is zero.
    pub fn slice(&self, axis: usize, range: Range<usize>, step: isize) -> Result<Self> {
        let (layout, offset) = self.layout.slice(axis, range, step)?;
        Ok(Self { start: self.start.wrapping_offset(offset), layout, ..*self })
    }

    /// Repeats the elements to fill `shape`, by NumPy's rules and with no copy.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if the view does not broadcast to `shape`.
    /// [`Error::Overflow`](crate::Error::Overflow) if that shape is too large.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        Ok(Self { layout: self.layout.broadcast(shape)?, ..*self })
    }

    /// Undoes broadcasting: axes of stride zero get length 1.
    pub(super) fn without_repeats(&self) -> Result<Self> {
        let once = |(len, stride): (usize, _)| (if stride == 0 { len.min(1) } else { len }, stride);
        Ok(Self { layout: self.with_axes(self.axes().map(once))?, ..*self })
    }

    /// The address of the first element.
    pub(super) fn start(&self) -> *mut u8 {
        self.start
    }

    /// Whether the ranges of memory that two views lie in meet.
    pub(super) fn may_overlap(&self, other: &View<'_>) -> bool {
        let [ours, theirs] = [self, other].map(|view| {
            let span = view.span();
            view.start.wrapping_offset(span.start)..view.start.wrapping_offset(span.end)
        });
        ours.start.max(theirs.start) < ours.end.min(theirs.end)
    }
}

impl Deref for View<'_> {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        &self.layout
    }
}

/// An array to write. Its constructor proved that every element is inside its buffer, and that no
/// two overlap.
///
/// It dereferences to its [`Layout`].
#[derive(Debug)]
pub struct ViewMut<'a>(View<'a>, PhantomData<&'a mut [u8]>);

impl<'a> ViewMut<'a> {
    /// As [`View::new`].
    ///
    /// # Errors
    /// Those of [`View::new`].
    pub fn new<T: Scalar>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Ok(Self(View::filling(data, shape)?, PhantomData))
    }

    /// As [`View::with_strides`].
    ///
    /// # Errors
    /// Also [`Error::Argument`](crate::Error::Argument) if two elements overlap.
    pub fn with_strides<T: Scalar>(
        data: &'a mut [T],
        first: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        Self::disjoint(View::among(data, first, shape, strides)?)
    }

    /// As [`View::from_bytes`].
    ///
    /// # Errors
    /// Also [`Error::Argument`](crate::Error::Argument) if two elements overlap.
    pub fn from_bytes(bytes: &'a mut [u8], first: usize, layout: Layout) -> Result<Self> {
        Self::disjoint(View::inside(bytes, first, layout)?.with_valid_booleans()?)
    }

    /// As [`View::from_raw_parts`].
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) if two elements overlap.
    ///
    /// # Safety
    /// Every element must be readable and writable for `'a`, and nothing but the operation that is
    /// given this view may use one meanwhile. A view that is given to [`Plan::run`] must also be
    /// initialised, hold no boolean other than 0 and 1, and overlap no other operand.
    #[inline]
    pub unsafe fn from_raw_parts(start: *mut u8, layout: Layout) -> Result<Self> {
        Self::disjoint(View { start, layout, borrow: PhantomData })
    }

    fn disjoint(view: View<'a>) -> Result<Self> {
        view.expect_disjoint()?;
        Ok(Self(view, PhantomData))
    }

    /// The data type, shape and strides.
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// The same elements, to read.
    pub fn view(&self) -> View<'_> {
        self.0.clone()
    }

    /// The same elements for a shorter time, to slice or permute without giving up this view.
    pub fn reborrow(&mut self) -> ViewMut<'_> {
        ViewMut(self.0.clone(), PhantomData)
    }

    /// As [`View::permute`].
    ///
    /// # Errors
    /// Those of [`View::permute`].
    pub fn permute(self, order: &[usize]) -> Result<Self> {
        Ok(Self(self.0.permute(order)?, PhantomData))
    }

    /// As [`View::slice`].
    ///
    /// # Errors
    /// Those of [`View::slice`].
    pub fn slice(self, axis: usize, range: Range<usize>, step: isize) -> Result<Self> {
        Ok(Self(self.0.slice(axis, range, step)?, PhantomData))
    }

    /// The elements as an operand. The engine writes through it while it holds `self` exclusively.
    pub(super) fn operand(&self) -> &View<'a> {
        &self.0
    }
}

impl Deref for ViewMut<'_> {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        &self.0.layout
    }
}
