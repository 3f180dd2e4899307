//! How sampled basis functions are scaled.

use std::str::FromStr;

use crate::{Error, Result};

/// What each basis function is divided by. Integrals are quadratures over its stored samples, as
/// shares of the sphere, and are taken for each latitude of the output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Normalization {
    /// `nodal` or `individual`: the integral of its magnitude.
    Nodal,
    /// `mean`: that integral, averaged over the latitudes.
    Mean,
    /// `modal`: as `nodal`, after an anisotropic function has lost its mean.
    Modal,
    /// `support`: the area of its support.
    Support,
    /// `geometric` or `area ratio`: half the area within the cutoff.
    Geometric,
    /// `none`: one.
    None,
}

impl FromStr for Normalization {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [
            ("nodal", Self::Nodal),
            ("individual", Self::Nodal),
            ("mean", Self::Mean),
            ("modal", Self::Modal),
            ("support", Self::Support),
            ("geometric", Self::Geometric),
            ("area ratio", Self::Geometric),
            ("none", Self::None),
        ];
        super::by_name("basis_norm_mode", name, &known)
    }
}
