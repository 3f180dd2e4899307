//! A node's attributes and constant inputs, while a file is being loaded.

use std::ffi::CStr;
use std::ops::RangeInclusive;
use std::ptr::{null, null_mut};

use ort_sys::{OrtKernelInfo, OrtStatusPtr};
use strewn::coords::Region;
use strewn::{Error, Result, Rows};

use crate::api::{Api, ensure};
use crate::tensor::{Tensor, Value};

pub(crate) struct Node {
    api: Api,
    info: *const OrtKernelInfo,
}

type ListGetter<T> = unsafe extern "system" fn(
    *const OrtKernelInfo,
    *const std::ffi::c_char,
    *mut T,
    *mut usize,
) -> OrtStatusPtr;

impl Node {
    /// # Safety
    /// `info` must be valid for as long as the node lives.
    pub(crate) unsafe fn new(api: Api, info: *const OrtKernelInfo) -> Self {
        Self { api, info }
    }

    /// # Safety
    /// As for [`Api::check`].
    unsafe fn found(&self, name: &CStr, kind: &str, status: OrtStatusPtr) -> Result<()> {
        // SAFETY: promised by the caller.
        let outcome = unsafe { self.api.check(status) };
        outcome.map_err(|_| Error::Argument(format!("it needs the attribute {name:?}, as {kind}")))
    }

    fn list<T: Copy + Default>(
        &self,
        name: &CStr,
        kind: &str,
        get: ListGetter<T>,
    ) -> Result<Vec<T>> {
        let mut len = 0;
        // SAFETY: with no buffer the runtime gives the length, and then fills that much.
        unsafe {
            self.found(name, kind, get(self.info, name.as_ptr(), null_mut(), &mut len))?;
            let mut values = vec![T::default(); len];
            self.found(name, kind, get(self.info, name.as_ptr(), values.as_mut_ptr(), &mut len))?;
            Ok(values)
        }
    }

    pub(crate) fn integer(&self, name: &CStr, range: RangeInclusive<i64>) -> Result<i64> {
        let mut value = 0;
        // SAFETY: all three pointers are valid.
        unsafe {
            let get = self.api.KernelInfoGetAttribute_int64;
            self.found(name, "an integer", get(self.info, name.as_ptr(), &mut value))?;
        }
        ensure!(range.contains(&value), "{name:?} is {value}, but must be in {range:?}");
        Ok(value)
    }

    pub(crate) fn count(&self, name: &CStr, least: i64) -> Result<usize> {
        Ok(self.integer(name, least..=i32::MAX.into())? as usize)
    }

    pub(crate) fn flag(&self, name: &CStr) -> Result<bool> {
        Ok(self.integer(name, 0..=1)? == 1)
    }

    pub(crate) fn integers(&self, name: &CStr) -> Result<Vec<i32>> {
        let values = self.list(name, "integers", self.api.KernelInfoGetAttributeArray_int64)?;
        let narrow = |value: i64| {
            let overflow =
                || Error::Overflow(format!("{name:?} has {value}, which overflows int32"));
            i32::try_from(value).map_err(|_| overflow())
        };
        values.into_iter().map(narrow).collect()
    }

    pub(crate) fn floats(&self, name: &CStr) -> Result<Vec<f32>> {
        let values = self.list(name, "floats", self.api.KernelInfoGetAttributeArray_float)?;
        ensure!(values.iter().all(|each| each.is_finite()), "{name:?} is {values:?}, not finite");
        Ok(values)
    }

    pub(crate) fn float(&self, name: &CStr) -> Result<f32> {
        let mut value = 0.0;
        // SAFETY: all three pointers are valid.
        unsafe {
            let get = self.api.KernelInfoGetAttribute_float;
            self.found(name, "a float", get(self.info, name.as_ptr(), &mut value))?;
        }
        ensure!(value.is_finite(), "{name:?} is {value}, but must be finite");
        Ok(value)
    }

    pub(crate) fn text(&self, name: &CStr) -> Result<String> {
        let text = self.list(name, "a string", self.api.KernelInfoGetAttribute_string)?;
        let bytes = Vec::from_iter(text.iter().map(|byte| byte.to_ne_bytes()[0]));
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
    }

    /// What the table has for the attribute's text.
    pub(crate) fn choice<T: Copy>(&self, name: &CStr, table: &[(&str, T)]) -> Result<T> {
        let text = self.text(name)?;
        table.iter().find(|(known, _)| *known == text).map(|&(_, value)| value).ok_or_else(|| {
            let known = Vec::from_iter(table.iter().map(|(known, _)| *known)).join(", ");
            Error::Argument(format!("{name:?} is {text:?}, but must be one of: {known}"))
        })
    }

    /// The kernel that `offsets` lists, with `dimension` values for each.
    pub(crate) fn region(&self) -> Result<Region> {
        let axes = self.integer(c"dimension", 1..=strewn::coords::MAX_DIMENSION as i64)? as usize;
        let offsets = self.integers(c"offsets")?;
        let count = offsets.len();
        ensure!(count % axes == 0, "\"offsets\" has {count} values, which are not rows of {axes}");
        Region::explicit(Rows::new(&offsets, count / axes, axes)?, &vec![1; axes])
    }

    /// An input that is the same in every run, if it is.
    pub(crate) fn constant<T: Value>(
        &self,
        at: usize,
        name: &'static str,
    ) -> Result<Option<Tensor<'_, T>>> {
        let mut is_constant = 0;
        let mut value = null();
        // SAFETY: the runtime checks `at`, and keeps its constants while the node is created.
        unsafe {
            let get = self.api.KernelInfoGetConstantInput_tensor;
            self.api.check(get(self.info, at, &mut is_constant, &mut value))?;
            (is_constant != 0).then(|| Tensor::new(self.api, value, name)).transpose()
        }
    }
}
