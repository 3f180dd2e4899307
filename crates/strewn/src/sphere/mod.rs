//! Discrete-continuous convolution on the sphere.
