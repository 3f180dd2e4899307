//! The saved-model format and its runtime.
