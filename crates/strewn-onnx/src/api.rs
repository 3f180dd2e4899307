//! The runtime's table of C functions, and errors on their way in and out of it.

use std::ffi::{CStr, CString};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ort_sys::{OrtApi, OrtErrorCode, OrtStatusPtr};
use strewn::{Error, Result};

/// The first version that lends its threads to an operator.
pub(crate) const VERSION: u32 = 17;
pub(crate) const FAILURE: OrtErrorCode = OrtErrorCode::ORT_FAIL;

/// Returns an error with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(strewn::Error::Argument(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

#[derive(Clone, Copy)]
pub(crate) struct Api(&'static OrtApi);

impl Deref for Api {
    type Target = OrtApi;

    fn deref(&self) -> &OrtApi {
        self.0
    }
}

impl Api {
    /// # Safety
    /// `table` must be the runtime's table for [`VERSION`] or later.
    pub(crate) unsafe fn new(table: *const OrtApi) -> Self {
        // SAFETY: the runtime's tables are static.
        Self(unsafe { &*table })
    }

    /// The result of a call.
    ///
    /// # Safety
    /// `status` must have come from the runtime, and is released here.
    pub(crate) unsafe fn check(self, status: OrtStatusPtr) -> Result<()> {
        if status.0.is_null() {
            return Ok(());
        }
        // SAFETY: the message lives as long as the status.
        unsafe {
            let message = CStr::from_ptr((self.GetErrorMessage)(status.0));
            let error = Error::Argument(message.to_string_lossy().into_owned());
            (self.ReleaseStatus)(status.0);
            Err(error)
        }
    }

    /// Does the work for the runtime, into whose frames no panic may unwind.
    pub(crate) fn report(self, work: impl FnOnce() -> Result<()>) -> OrtStatusPtr {
        let (code, message) = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(())) => return OrtStatusPtr(std::ptr::null_mut()),
            Ok(Err(error @ Error::OutOfMemory { .. })) => (FAILURE, error.to_string()),
            Ok(Err(error)) => (OrtErrorCode::ORT_INVALID_ARGUMENT, error.to_string()),
            Err(_) => (FAILURE, "an internal error of strewn, printed above".to_owned()),
        };
        let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
        // SAFETY: the runtime copies the message.
        unsafe { (self.CreateStatus)(code, message.as_ptr()) }
    }
}
