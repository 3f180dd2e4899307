//! How a file adds its functions and classes to the module.

/// Defines `register`, which adds these functions and classes to the module.
macro_rules! exports {
    ($($function:ident),+ $(; $($class:ident),+)?) => {
        pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($function, module)?)?;)+
            $($(module.add_class::<$class>()?;)+)?
            Ok(())
        }
    };
}
pub(crate) use exports;
