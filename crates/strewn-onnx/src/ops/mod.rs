//! The operators. Files store them, so none ever changes: a new meaning gets a new name.
//! No name may be that of a standard operator, since the runtime's optimisers ignore the domain.

mod boxes;
mod check;
mod convolution;
mod coordinates;
mod grids;
mod points;
mod prelude;
mod segments;

use crate::operator::Entry;

pub(crate) fn all() -> Vec<Entry> {
    vec![
        Entry::of::<boxes::BoxOverlap>(),
        Entry::of::<boxes::FirstBox>(),
        Entry::of::<boxes::PointsInBoxes>(),
        Entry::of::<boxes::Suppress>(),
        Entry::of::<check::Check>(),
        Entry::of::<convolution::Channelwise>(),
        Entry::of::<convolution::Convolution>(),
        Entry::of::<convolution::Linear>(),
        Entry::of::<convolution::Pool>(),
        Entry::of::<coordinates::Batches>(),
        Entry::of::<coordinates::Corners>(),
        Entry::of::<coordinates::Expand>(),
        Entry::of::<coordinates::ExpandWithin>(),
        Entry::of::<coordinates::Find>(),
        Entry::of::<coordinates::Voxels>(),
        Entry::of::<grids::Cells<f32>>(),
        Entry::of::<grids::Cells<f64>>(),
        Entry::of::<grids::Dense>(),
        Entry::of::<grids::GridClusters<f32>>(),
        Entry::of::<grids::GridClusters<f64>>(),
        Entry::of::<grids::PointsToVoxels>(),
        Entry::of::<points::CurveCodes>(),
        Entry::of::<points::Farthest<f32>>(),
        Entry::of::<points::Farthest<f64>>(),
        Entry::of::<points::Nearest<f32>>(),
        Entry::of::<points::Nearest<f64>>(),
        Entry::of::<points::WindowAttention>(),
        Entry::of::<points::Within<f32>>(),
        Entry::of::<points::Within<f64>>(),
        Entry::of::<segments::DistinctRows>(),
        Entry::of::<segments::EdgeSum>(),
        Entry::of::<segments::GroupStatistic>(),
        Entry::of::<segments::Reduce<f32, false>>(),
        Entry::of::<segments::Reduce<i64, false>>(),
        Entry::of::<segments::Reduce<f32, true>>(),
        Entry::of::<segments::Reduce<i64, true>>(),
        Entry::of::<segments::Spread<f32>>(),
        Entry::of::<segments::Spread<f64>>(),
        Entry::of::<segments::Spread<i64>>(),
    ]
}
