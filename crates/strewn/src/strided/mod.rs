//! Strided iteration: broadcasting, reductions and indexing over any layout.
