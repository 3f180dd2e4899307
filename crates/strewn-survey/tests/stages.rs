//! Stages with no model give adjacent files the result of the merged cloud.

use std::path::PathBuf;

use strewn::exec::{Executor, Serial, ThreadPool};
use strewn_io::{Attribute, Cloud};
use strewn_model::Progress;
use strewn_survey::{Block, Options, Output, Parts, Pipeline, Result, Silent, Stage};

/// Sums an attribute over the points within 3 m along x and y.
struct Sum {
    of: &'static str,
    into: &'static str,
}

impl Stage for Sum {
    fn buffer(&self) -> f64 {
        3.0
    }

    fn reads(&self) -> Vec<String> {
        vec![self.of.into()]
    }

    fn adds(&self) -> Vec<String> {
        vec![self.into.into()]
    }

    fn run(&mut self, block: &mut Block, _: &mut Progress<'_>, _: &dyn Executor) -> Result<()> {
        let mut sums = sums(&block.points.positions, &block.points.attributes[self.of]);
        for (sum, _) in sums.iter_mut().zip(&block.wanted).filter(|(_, wanted)| !**wanted) {
            *sum = f64::NAN;
        }
        block.points.attributes.insert(self.into.into(), sums);
        Ok(())
    }
}

fn sums(positions: &[[f64; 3]], values: &[f64]) -> Vec<f64> {
    let around = |centre: &[f64; 3]| {
        let is_near = |at: &[f64; 3]| (0..2).all(|axis| (at[axis] - centre[axis]).abs() <= 3.0);
        positions.iter().zip(values).filter(|(at, _)| is_near(at)).map(|(_, value)| value).sum()
    };
    positions.iter().map(around).collect()
}

/// Gives each file's values of one attribute.
struct Values(&'static str);

impl Output for Values {
    type Done = Vec<f64>;

    fn reads(&self) -> Vec<String> {
        vec![self.0.into()]
    }

    fn write(&self, parts: Parts<'_>, exec: &dyn Executor) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        parts.for_each(None, exec, |part| {
            values.extend(&part.added[self.0]);
            Ok(())
        })?;
        Ok(values)
    }
}

#[test]
fn two_stages_over_four_files_give_the_merged_clouds_result() {
    let folder = tempfile::tempdir().unwrap();
    let mut files = Vec::<PathBuf>::new();
    let mut positions = Vec::new();
    let mut weights = Vec::new();
    for quarter in 0..4 {
        let rows = || (0..400).map(|row| f64::from(400 * quarter + row));
        let corner = [quarter / 2, quarter % 2].map(|step| 21.0 * f64::from(step));
        let place = |row: f64| {
            [
                corner[0] + (row * 0.7549).fract() * 21.0,
                corner[1] + (row * 0.5698).fract() * 21.0,
                0.0,
            ]
        };
        let mut cloud = Cloud::new(Vec::from_iter(rows().map(place)));
        let own = Vec::from_iter(rows().map(f64::sqrt));
        cloud.set_attribute(Attribute::from_values("weight", 1, &own).unwrap()).unwrap();
        let path = folder.path().join(format!("{quarter}.ply"));
        strewn_io::write(&path, &cloud, &Default::default(), &Serial).unwrap();
        files.push(path);
        positions.extend(cloud.positions());
        weights.extend(own);
    }
    let expected = sums(&positions, &sums(&positions, &weights));

    for (threads, tile) in [(1, None), (2, Some(16.0))] {
        let pool = ThreadPool::new(threads).unwrap();
        let mut options = Options::default();
        options.seamless = true;
        options.tile = tile;
        let first = Box::new(Sum { of: "weight", into: "once" });
        let second = Box::new(Sum { of: "once", into: "twice" });
        let mut pipeline = Pipeline::new(vec![first, second], &options);
        let survey = pipeline.survey(&files, &Silent, &pool).unwrap();
        let mut found = Vec::new();
        let done = |_, values: Result<Vec<f64>>| found.extend(values.unwrap());
        pipeline.run(&survey, &Values("twice"), done, &pool).unwrap();
        assert_eq!(found, expected);
    }
}
