//! Each query's nearest points.

use super::Index;
use super::search::{Search, runs};
use crate::exec::{self, Executor, SharedMut};
use crate::simd::{Kernel, Lanes, TileShape};
use crate::{Float, Result, RowsMut};

impl<T: Float> Index<T> {
    /// Fills a row of `rows` and of `distances` for each query: the nearest points of its cloud,
    /// nearest first, and their squared distances. A small cloud leaves -1 and infinity.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if the operands disagree in axes, clouds or rows.
    pub fn nearest(
        &self,
        queries: &Self,
        rows: RowsMut<'_, i64>,
        distances: RowsMut<'_, T>,
        exec: &dyn Executor,
    ) -> Result<()> {
        self.check_queries(queries)?;
        let count = queries.clouds.rows();
        let k = rows.as_rows().width();
        rows.as_rows().expect_shape("the output", count, k)?;
        distances.as_rows().expect_shape("the output of distances", count, k)?;
        if k == 0 {
            return Ok(());
        }
        let rows = SharedMut::new(rows.into_data());
        let distances = SharedMut::new(distances.into_data());
        TileShape::native().run(Nearest { points: self, queries, k, rows, distances, exec })
    }
}

struct Nearest<'a, T> {
    points: &'a Index<T>,
    queries: &'a Index<T>,
    k: usize,
    rows: SharedMut<'a, i64>,
    distances: SharedMut<'a, T>,
    exec: &'a dyn Executor,
}

impl<T: Float> Kernel<T> for Nearest<'_, T> {
    type Output = Result<()>;

    fn run<L: Lanes<T>>(self, lanes: L) -> Result<()> {
        let Self { points, queries, k, .. } = self;
        let runs = runs(queries)?;
        let longest = points.clouds.longest();
        let search = || Search::<T, false>::new(points, queries, k, longest, T::TOP);
        exec::try_for_each_with(self.exec, runs.len(), search, |search, task| {
            search.run(lanes, &runs[task], |query, found| {
                found.keep_best(lanes);
                // SAFETY: an index holds each row once.
                let (rows, distances) =
                    unsafe { (self.rows.part(query * k, k), self.distances.part(query * k, k)) };
                rows.iter_mut().zip(&found.rows).for_each(|(to, &row)| *to = row.into());
                distances[..found.len].copy_from_slice(&found.distances[..found.len]);
                rows[found.len..].fill(-1);
                distances[found.len..].fill(T::TOP);
                Ok(())
            })
        })
    }
}
