//! The stage that splits vegetation by its height above the terrain.

use strewn::exec::Executor;
use strewn_model::Progress;

use super::stage::Stage;
use super::terrain::HEIGHT;
use crate::error::{Result, ensure};
use crate::points::{LABEL, Points, VEGETATION, update};
use crate::tiles::Block;

/// Turns the label 5 into low (3), medium (4) or high vegetation (5). It follows a
/// [`Terrain`](super::Terrain) and a [`Network`](super::Network).
#[derive(Debug)]
pub struct Vegetation {
    heights: [f64; 2],
}

impl Vegetation {
    /// Medium vegetation starts at the first height, and high at the second.
    ///
    /// # Errors
    /// If they are negative or descend.
    pub fn new(heights @ [medium, high]: [f64; 2]) -> Result<Self> {
        ensure!(
            0.0 <= medium && medium <= high,
            "the vegetation heights are {medium} and {high}, but must ascend from zero"
        );
        Ok(Self { heights })
    }
}

impl Stage for Vegetation {
    fn buffer(&self) -> f64 {
        0.0
    }

    fn reads(&self) -> Vec<String> {
        vec![HEIGHT.into(), LABEL.into()]
    }

    fn adds(&self) -> Vec<String> {
        Vec::new()
    }

    fn run(&mut self, block: &mut Block, _: &mut Progress<'_>, exec: &dyn Executor) -> Result<()> {
        let Points { attributes, features, .. } = &mut block.points;
        let Some((labels, heights)) = attributes.get_mut(LABEL).zip(features.get(HEIGHT)) else {
            return Ok(());
        };
        update(labels, exec, |row, label| {
            if *label == f64::from(VEGETATION[2]) {
                let height = f64::from(heights[row]).max(0.0);
                *label = VEGETATION[self.heights.partition_point(|&from| from <= height)].into();
            }
        });
        Ok(())
    }
}
