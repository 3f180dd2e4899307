//! What an operator is, and the table of C functions through which the runtime calls one.

use std::ffi::{CStr, c_char, c_int, c_void};

use ort_sys::OrtCustomOpInputOutputCharacteristic::{INPUT_OUTPUT_OPTIONAL, INPUT_OUTPUT_REQUIRED};
use ort_sys::{
    OrtApi, OrtCustomOp, OrtCustomOpInputOutputCharacteristic, OrtKernelContext, OrtKernelInfo,
    OrtMemType, OrtStatusPtr,
};
use strewn::{Error, Result};

use crate::api::{self, Api};
use crate::context::{Context, Input};
use crate::node::Node;
use crate::tensor::Type;

/// Several threads may run one at a time. Operators of one name differ in their types.
pub(crate) trait Operator: Sized + Send + Sync {
    const NAME: &CStr;
    const INPUTS: &[Input];
    const OUTPUTS: &[Type];

    /// Reads and checks the attributes, when the file is loaded.
    fn new(node: &Node) -> Result<Self>;

    /// Makes every output, in order.
    fn run(&self, context: &Context) -> Result<()>;
}

pub(crate) struct Entry(OrtCustomOp);

impl Entry {
    pub(crate) fn of<O: Operator>() -> Self {
        Self(OrtCustomOp {
            version: api::VERSION,
            CreateKernel: None,
            GetName: Some(name::<O>),
            GetExecutionProviderType: Some(provider),
            GetInputType: Some(input_type::<O>),
            GetInputTypeCount: Some(input_count::<O>),
            GetOutputType: Some(output_type::<O>),
            GetOutputTypeCount: Some(output_count::<O>),
            KernelCompute: None,
            KernelDestroy: Some(destroy::<O>),
            GetInputCharacteristic: Some(input_need::<O>),
            GetOutputCharacteristic: Some(output_need),
            GetInputMemoryType: Some(memory_type),
            GetVariadicInputMinArity: Some(one),
            GetVariadicInputHomogeneity: Some(one),
            GetVariadicOutputMinArity: Some(one),
            GetVariadicOutputHomogeneity: Some(one),
            CreateKernelV2: Some(create::<O>),
            KernelComputeV2: Some(compute::<O>),
            InferOutputShapeFn: None,
            GetStartVersion: Some(one),
            GetEndVersion: None,
        })
    }

    pub(crate) fn as_ptr(&self) -> *const OrtCustomOp {
        &self.0
    }
}

struct Kernel<O> {
    api: Api,
    operator: O,
}

unsafe extern "system" fn create<O: Operator>(
    _: *const OrtCustomOp,
    api: *const OrtApi,
    info: *const OrtKernelInfo,
    kernel: *mut *mut c_void,
) -> OrtStatusPtr {
    // SAFETY: the runtime passes the table of the entry's version, and valid pointers.
    unsafe {
        let api = Api::new(api);
        // The runtime destroys whatever this holds, also after a failure.
        *kernel = std::ptr::null_mut();
        api.report(|| {
            let named = |error| Error::Argument(format!("strewn's {:?}: {error}", O::NAME));
            let operator = O::new(&Node::new(api, info)).map_err(named)?;
            *kernel = Box::into_raw(Box::new(Kernel { api, operator })).cast();
            Ok(())
        })
    }
}

unsafe extern "system" fn compute<O: Operator>(
    kernel: *mut c_void,
    context: *mut OrtKernelContext,
) -> OrtStatusPtr {
    // SAFETY: `create` made the kernel, and the context is that of its node.
    unsafe {
        let Kernel { api, operator } = &*kernel.cast::<Kernel<O>>();
        api.report(|| operator.run(&Context::new(*api, context, O::INPUTS, O::OUTPUTS)))
    }
}

unsafe extern "system" fn destroy<O: Operator>(kernel: *mut c_void) {
    if !kernel.is_null() {
        // SAFETY: `create` boxed it, and the runtime is done with it.
        drop(unsafe { Box::from_raw(kernel.cast::<Kernel<O>>()) });
    }
}

extern "system" fn name<O: Operator>(_: *const OrtCustomOp) -> *const c_char {
    O::NAME.as_ptr()
}

extern "system" fn provider(_: *const OrtCustomOp) -> *const c_char {
    c"CPUExecutionProvider".as_ptr()
}

extern "system" fn input_count<O: Operator>(_: *const OrtCustomOp) -> usize {
    O::INPUTS.len()
}

extern "system" fn input_type<O: Operator>(_: *const OrtCustomOp, at: usize) -> Type {
    O::INPUTS[at].kind
}

extern "system" fn input_need<O: Operator>(
    _: *const OrtCustomOp,
    at: usize,
) -> OrtCustomOpInputOutputCharacteristic {
    if O::INPUTS[at].is_optional { INPUT_OUTPUT_OPTIONAL } else { INPUT_OUTPUT_REQUIRED }
}

extern "system" fn output_count<O: Operator>(_: *const OrtCustomOp) -> usize {
    O::OUTPUTS.len()
}

extern "system" fn output_type<O: Operator>(_: *const OrtCustomOp, at: usize) -> Type {
    O::OUTPUTS[at]
}

extern "system" fn output_need(
    _: *const OrtCustomOp,
    _: usize,
) -> OrtCustomOpInputOutputCharacteristic {
    INPUT_OUTPUT_REQUIRED
}

extern "system" fn memory_type(_: *const OrtCustomOp, _: usize) -> OrtMemType {
    OrtMemType::OrtMemTypeDefault
}

extern "system" fn one(_: *const OrtCustomOp) -> c_int {
    1
}
