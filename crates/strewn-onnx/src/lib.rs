//! strewn's operators for ONNX Runtime 1.17 and later, in the domain `strewn`.
//!
//! The library links neither the runtime, Python nor torch: the runtime hands it its C interface.
//! `docs/onnx-operators.md` specifies the operators.

mod api;
mod context;
mod node;
mod operator;
mod ops;
mod plans;
mod tensor;

use std::ptr::null_mut;
use std::sync::LazyLock;

use ort_sys::{OrtApiBase, OrtSessionOptions, OrtStatusPtr};

use crate::api::Api;
use crate::operator::Entry;

static OPERATORS: LazyLock<Vec<Entry>> = LazyLock::new(ops::all);

/// Adds the operators to a session's options. `RegisterCustomOpsLibrary` calls it.
///
/// # Safety
/// Both pointers must be the runtime's own, and valid.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn RegisterCustomOps(
    options: *mut OrtSessionOptions,
    base: *const OrtApiBase,
) -> OrtStatusPtr {
    // SAFETY: `base` is valid, and gives null for a version that it lacks.
    let table = |version| unsafe { ((*base).GetApi)(version) };
    let needed = table(api::VERSION);
    if needed.is_null() {
        let message = c"strewn's operators need ONNX Runtime 1.17 or later";
        // SAFETY: every runtime has the first table, and this entry is in it.
        return unsafe { ((*table(1)).CreateStatus)(api::FAILURE, message.as_ptr()) };
    }
    // SAFETY: the runtime gave this table for `api::VERSION`.
    let api = unsafe { Api::new(needed) };
    api.report(|| {
        // The domain must outlive every session of these options, so it is never released.
        let mut domain = null_mut();
        // SAFETY: the operators are static, and the other pointers are valid.
        unsafe {
            api.check((api.CreateCustomOpDomain)(c"strewn".as_ptr(), &mut domain))?;
            for entry in OPERATORS.iter() {
                api.check((api.CustomOpDomain_Add)(domain, entry.as_ptr()))?;
            }
            api.check((api.AddCustomOpDomain)(options, domain))
        }
    })
}
