//! The offsets that a kernel covers.

use super::{check_dimension, check_per_axis};
use crate::Rows;
use crate::error::{Error, Result, ensure};

/// The most offsets that a kernel may have.
pub const MAX_KERNEL_VOLUME: usize = 65_536;

/// A kernel's offsets, in the order of its weights and in units of the finest grid.
///
/// Each constructor takes a `spacing`: per axis, the dilation times the tensor stride of the finer
/// of the two maps that the kernel connects.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Region {
    offsets: Vec<i32>,
    dimension: usize,
}

impl Region {
    /// A box, first axis fastest. An odd size is centred, and an even one starts at zero.
    ///
    /// # Errors
    /// If a size or spacing is not positive, their lengths differ, an offset overflows `i32`, or
    /// there are more than [`MAX_KERNEL_VOLUME`] offsets.
    pub fn cube(size: &[i32], spacing: &[i32]) -> Result<Self> {
        Self::check_size(size)?;
        let volume = size.iter().fold(1u128, |volume, &side| volume.saturating_mul(side as u128));
        check_volume(volume)?;
        let steps = (0..volume as i32).flat_map(|index| {
            size.iter().scan(index, |rest, &side| {
                let step = *rest % side - if side % 2 == 1 { side / 2 } else { 0 };
                *rest /= side;
                Some(step)
            })
        });
        Self::scaled(steps.collect(), size.len(), spacing)
    }

    /// The centre, and then along each axis the steps `1..=r` and `-r..=-1`.
    ///
    /// # Errors
    /// As for [`Region::cube`], and if a size is even.
    pub fn cross(size: &[i32], spacing: &[i32]) -> Result<Self> {
        Self::check_size(size)?;
        ensure!(
            size.iter().all(|side| side % 2 == 1),
            Argument,
            "the kernel size is {size:?}, but a cross needs odd sizes"
        );
        check_volume(1 + size.iter().map(|&side| side as u128 - 1).sum::<u128>())?;
        let mut steps = vec![0; size.len()];
        for (axis, side) in size.iter().enumerate() {
            for step in (1..=side / 2).chain(-(side / 2)..0) {
                steps.extend((0..size.len()).map(|other| if other == axis { step } else { 0 }));
            }
        }
        Self::scaled(steps, size.len(), spacing)
    }

    /// One offset for each row of `steps`.
    ///
    /// # Errors
    /// As for [`Region::cube`], and if there are no rows.
    pub fn explicit(steps: Rows<'_, i32>, spacing: &[i32]) -> Result<Self> {
        check_dimension(steps.width())?;
        ensure!(steps.rows() > 0, Argument, "a kernel needs at least one offset");
        check_volume(steps.rows() as u128)?;
        Self::scaled(steps.data().to_vec(), steps.width(), spacing)
    }

    fn check_size(size: &[i32]) -> Result<()> {
        check_dimension(size.len())?;
        check_per_axis("kernel size", size, size.len(), 1)
    }

    fn scaled(mut offsets: Vec<i32>, dimension: usize, spacing: &[i32]) -> Result<Self> {
        check_per_axis("kernel spacing", spacing, dimension, 1)?;
        for (step, &unit) in offsets.iter_mut().zip(spacing.iter().cycle()) {
            // `i32::MIN` is left out so that every region can be mirrored.
            *step = step.checked_mul(unit).filter(|&far| far != i32::MIN).ok_or_else(|| {
                Error::Overflow(format!("a kernel offset of {step} times {unit} overflows int32"))
            })?;
        }
        Ok(Self { offsets, dimension })
    }

    /// The region with every offset negated, as a transposed convolution sees it.
    #[must_use]
    pub fn mirrored(&self) -> Self {
        Self { offsets: self.offsets.iter().map(|step| -step).collect(), ..*self }
    }

    /// The number of axes.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// The number of offsets.
    pub fn volume(&self) -> usize {
        self.offsets.len() / self.dimension
    }

    /// The offsets, in order.
    pub fn offsets(&self) -> impl ExactSizeIterator<Item = &[i32]> + Clone {
        self.offsets.chunks_exact(self.dimension)
    }

    pub(super) fn offset(&self, index: usize) -> &[i32] {
        &self.offsets[index * self.dimension..][..self.dimension]
    }

    /// The offsets' numbers, in ascending order of the offsets.
    pub(super) fn ascending(&self) -> Vec<u32> {
        let mut order: Vec<u32> = (0..self.volume() as u32).collect();
        order.sort_by_key(|&index| self.offset(index as usize));
        order
    }

    /// For each offset the number of its negation, if the region holds them all.
    pub(super) fn opposites(&self) -> Option<Vec<u32>> {
        let order = self.ascending();
        let mut opposites = vec![0; order.len()];
        for (&index, &opposite) in order.iter().zip(order.iter().rev()) {
            let offset = self.offset(index as usize);
            let other = self.offset(opposite as usize);
            if offset.iter().zip(other).any(|(a, b)| *a != -b) {
                return None;
            }
            opposites[index as usize] = opposite;
        }
        Some(opposites)
    }

    pub(super) fn expect_dimension(&self, dimension: usize) -> Result<()> {
        ensure!(
            self.dimension == dimension,
            Shape,
            "the kernel has dimension {}, but the coordinates have dimension {dimension}",
            self.dimension
        );
        Ok(())
    }
}

pub(super) fn check_volume(volume: u128) -> Result<()> {
    ensure!(
        volume <= MAX_KERNEL_VOLUME as u128,
        Argument,
        "the kernel volume is {volume}, but the limit is {MAX_KERNEL_VOLUME}"
    );
    Ok(())
}
