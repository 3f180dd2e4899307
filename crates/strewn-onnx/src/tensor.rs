//! The runtime's tensors, as typed slices.

use std::ptr::{NonNull, null_mut};

pub(crate) use ort_sys::ONNXTensorElementDataType as Type;
use ort_sys::OrtValue;
use strewn::{Result, Rows};

use crate::api::{Api, ensure};

/// A type of element.
///
/// # Safety
/// It must have the layout of `TYPE`, and every bit pattern must be a value.
pub(crate) unsafe trait Value: Copy + 'static {
    const TYPE: Type;
}

macro_rules! values {
    ($($rust:ty = $name:ident = $onnx:ident),+) => {$(
        pub(crate) const $name: Type = Type::$onnx;

        // SAFETY: they are plain numbers of one size.
        unsafe impl Value for $rust {
            const TYPE: Type = $name;
        }
    )+};
}

values!(
    f32 = FLOAT = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
    f64 = DOUBLE = ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,
    i32 = INT32 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
    i64 = INT64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,
    u8 = BOOL = ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL
);

/// An input, with the name that errors give it.
pub(crate) struct Tensor<'a, T> {
    pub(crate) name: &'static str,
    pub(crate) shape: Vec<usize>,
    pub(crate) values: &'a [T],
}

impl<'a, T: Value> Tensor<'a, T> {
    /// # Safety
    /// `value` must be valid, and nothing may write it, for `'a`.
    pub(crate) unsafe fn new(api: Api, value: *const OrtValue, name: &'static str) -> Result<Self> {
        let mut info = null_mut();
        let mut found = Type::ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
        let mut sides = Vec::new();
        // SAFETY: `info` is valid until it is released, and `sides` has room for every axis.
        unsafe {
            api.check((api.GetTensorTypeAndShape)(value, &mut info))?;
            let mut read = || {
                let mut rank = 0;
                api.check((api.GetTensorElementType)(info, &mut found))?;
                api.check((api.GetDimensionsCount)(info, &mut rank))?;
                sides.resize(rank, 0);
                api.check((api.GetDimensions)(info, sides.as_mut_ptr(), rank))
            };
            let outcome = read();
            (api.ReleaseTensorTypeAndShapeInfo)(info);
            outcome?;
        }
        ensure!(found == T::TYPE, "{name} is {found:?}, but must be {:?}", T::TYPE);
        let shape = Vec::from_iter(sides.iter().map(|&side| side as usize));
        // SAFETY: the tensor has this type and shape.
        let values = unsafe { elements(api, value.cast_mut(), &shape)?.as_ref() };
        Ok(Self { name, shape, values })
    }

    /// Its sides, if it has `N` axes.
    pub(crate) fn sides<const N: usize>(&self) -> Result<[usize; N]> {
        let Self { name, shape, .. } = self;
        ensure!(shape.len() == N, "{name} has shape {shape:?}, but must have {N} axes");
        Ok(std::array::from_fn(|axis| shape[axis]))
    }

    pub(crate) fn rows(&self) -> Result<Rows<'a, T>> {
        let [rows, width] = self.sides()?;
        Rows::new(self.values, rows, width)
    }

    pub(crate) fn vector(&self) -> Result<&'a [T]> {
        self.sides::<1>().map(|_| self.values)
    }

    pub(crate) fn scalar(&self) -> Result<T> {
        let Self { name, shape, values } = self;
        ensure!(values.len() == 1, "{name} has shape {shape:?}, but must be one value");
        Ok(values[0])
    }
}

impl Tensor<'_, i64> {
    /// Its values, none of which may be negative.
    pub(crate) fn counts(&self) -> Result<Vec<usize>> {
        let least = self.values.iter().min().unwrap_or(&0);
        ensure!(*least >= 0, "{} has the value {least}, but must not be negative", self.name);
        Ok(self.values.iter().map(|&value| value as usize).collect())
    }

    pub(crate) fn count(&self) -> Result<usize> {
        self.scalar()?;
        Ok(self.counts()?[0])
    }
}

/// The memory of a tensor.
///
/// # Safety
/// `value` must be a valid tensor of this type and shape.
pub(crate) unsafe fn elements<T: Value>(
    api: Api,
    value: *mut OrtValue,
    shape: &[usize],
) -> Result<NonNull<[T]>> {
    if shape.contains(&0) {
        return Ok(NonNull::slice_from_raw_parts(NonNull::dangling(), 0));
    }
    let mut data = null_mut();
    // SAFETY: `value` is valid.
    unsafe { api.check((api.GetTensorMutableData)(value, &mut data))? };
    match NonNull::new(data.cast::<T>()).filter(|data| data.is_aligned()) {
        Some(data) => Ok(NonNull::slice_from_raw_parts(data, shape.iter().product())),
        None => Err(strewn::Error::Argument("a tensor's memory is not aligned".to_owned())),
    }
}
