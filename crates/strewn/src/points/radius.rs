//! Each query's points within a radius.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Index;
use super::blocks::WIDTH;
use super::index::MOST_TREE_AXES;
use super::neighbourhood::Neighbourhood;
use super::search::{Run, Search, runs};
use crate::error::{Error, Result, ensure};
use crate::exec::{self, Executor, SharedMut};
use crate::simd::{Kernel, Lanes, TileShape};
use crate::{Float, MAX_ROWS, memory};

/// Past this many pairs they are first only counted, so that a radius in the wrong unit is refused
/// before it has filled the memory.
const MOST_UNCOUNTED: usize = 1 << 26;
/// A leaf's queries share their neighbourhood if that is at most this many points, and as many more
/// as the leaf before had pairs. Otherwise, as for scattered queries, each searches the tree.
const LEAST_AROUND: usize = 384;

/// The result of [`Index::within`].
#[derive(Debug)]
pub struct Neighbours<'a, T> {
    queries: &'a Index<T>,
    runs: Vec<Run>,
    /// For each run, its queries' rows in the order in which they were searched.
    found: Vec<Vec<i32>>,
    bounds: Vec<i64>,
}

impl<T: Float> Index<T> {
    /// For each query, the lowest `limit` rows of its cloud whose squared distance is below
    /// `radius * radius`, rounded to `T`.
    ///
    /// # Errors
    /// If the operands disagree in axes or clouds, the radius is negative or NaN, or there are more
    /// than [`MAX_ROWS`] pairs.
    pub fn within<'a>(
        &self,
        queries: &'a Self,
        radius: f64,
        limit: Option<usize>,
        exec: &dyn Executor,
    ) -> Result<Neighbours<'a, T>> {
        self.check_queries(queries)?;
        ensure!(radius >= 0.0, Argument, "the radius is {radius}, but must not be negative or NaN");
        let reach = if limit == Some(0) { T::ZERO } else { T::from_f64(radius * radius) };
        let limit = limit.unwrap_or(usize::MAX).max(1);
        let runs = runs(queries)?;
        let mut bounds = memory::zeros(queries.clouds.rows() + 1)?;
        let mut search = |most, keeps| {
            let counts = SharedMut::new(&mut bounds[1..]);
            let within = Within {
                points: self,
                queries,
                runs: &runs,
                reach,
                limit,
                most,
                keeps,
                counts,
                exec,
            };
            TileShape::native().run(within)
        };
        let found = match search(MOST_UNCOUNTED, true) {
            Err(Error::Overflow(_)) => search(MAX_ROWS, false).and_then(|_| search(MAX_ROWS, true)),
            found => found,
        }?;
        for query in 1..bounds.len() {
            bounds[query] += bounds[query - 1];
        }
        Ok(Neighbours { queries, runs, found, bounds })
    }
}

impl<T: Float> Neighbours<'_, T> {
    /// Where each query's rows start, and where the last one's end.
    pub fn bounds(&self) -> &[i64] {
        &self.bounds
    }

    /// The number of rows found.
    pub fn pairs(&self) -> usize {
        self.bounds[self.bounds.len() - 1] as usize
    }

    /// Writes the rows, query after query, each one's in ascending order.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `out` has [`Self::pairs`] values.
    pub fn write(&self, out: &mut [i64], exec: &dyn Executor) -> Result<()> {
        let given = out.len();
        let needed = self.pairs();
        ensure!(given == needed, Shape, "the output has {given} values, but needs {needed}");
        let out = SharedMut::new(out);
        exec::for_each(exec, self.runs.len(), &|task| {
            let Run { cloud, places } = &self.runs[task];
            let mut found = &self.found[task][..];
            for query in places.clone().map(|place| self.queries.trees[*cloud].leaves().row(place))
            {
                let start = self.bounds[query] as usize;
                let end = self.bounds[query + 1] as usize;
                // SAFETY: an index holds each row once, and the bounds never fall.
                let out = unsafe { out.part(start, end - start) };
                out.iter_mut().zip(found).for_each(|(to, &row)| *to = row.into());
                found = &found[end - start..];
            }
        });
        Ok(())
    }
}

struct Within<'a, T> {
    points: &'a Index<T>,
    queries: &'a Index<T>,
    runs: &'a [Run],
    reach: T,
    limit: usize,
    /// More pairs than this are an overflow.
    most: usize,
    /// Whether rows are kept as well as counted.
    keeps: bool,
    counts: SharedMut<'a, i64>,
    exec: &'a dyn Executor,
}

impl<T: Float> Kernel<T> for Within<'_, T> {
    type Output = Result<Vec<Vec<i32>>>;

    fn run<L: Lanes<T>>(self, lanes: L) -> Self::Output {
        const COUNTED_AT: usize = 1 << 16;
        let longest = self.points.clouds.longest();
        let total = AtomicUsize::new(0);
        let add_to_total = |pairs: &mut usize| {
            let most = self.most;
            ensure!(
                total.fetch_add(*pairs, Relaxed) + std::mem::take(pairs) <= most,
                Overflow,
                "more than the limit of {most} pairs are within the radius: lower it, or set a limit"
            );
            Ok(())
        };
        let mut found = vec![Vec::new(); self.runs.len()];
        let lists = SharedMut::new(&mut found);
        let scratch = || {
            let search =
                Search::<T, true>::new(self.points, self.queries, self.limit, longest, self.reach)?;
            Ok((search, Neighbourhood::new(), Vec::new()))
        };
        exec::try_for_each_with(
            self.exec,
            self.runs.len(),
            scratch,
            |(search, around, rows), task| {
                let Run { cloud, places } = &self.runs[task];
                let mut uncounted = 0;
                let mut before = 0;
                rows.clear();
                for first in places.clone().step_by(WIDTH) {
                    let leaf = Run { cloud: *cloud, places: first..places.end.min(first + WIDTH) };
                    let mut pairs = 0;
                    let mut note = |query: usize, count: usize| {
                        // SAFETY: an index holds each row once.
                        unsafe { self.counts.set(query, count as i64) };
                        pairs += count;
                    };
                    let most = LEAST_AROUND + before;
                    let is_done = self.keeps
                        && self.points.axes <= MOST_TREE_AXES
                        && lanes.enter(
                            #[inline(always)]
                            || match self.points.axes {
                                3 => self.together(lanes, &leaf, 3, most, around, rows, &mut note),
                                axes => {
                                    self.together(lanes, &leaf, axes, most, around, rows, &mut note)
                                }
                            },
                        )?;
                    if !is_done {
                        search.run(lanes, &leaf, |query, found| {
                            let count = found.len.min(self.limit);
                            note(query, count);
                            if self.keeps {
                                found.keep_best(lanes);
                                memory::reserve(rows, count)?;
                                rows.extend_from_slice(&found.rows[..count]);
                            }
                            Ok(())
                        })?;
                    }
                    (before, uncounted) = (pairs, uncounted + pairs);
                    if uncounted >= COUNTED_AT {
                        add_to_total(&mut uncounted)?;
                    }
                }
                // SAFETY: each task has its own list.
                unsafe { lists.set(task, memory::copied(rows)?) };
                add_to_total(&mut uncounted)
            },
        )?;
        Ok(found)
    }
}

impl<T: Float> Within<'_, T> {
    /// Searches for a leaf of queries among their neighbourhood, if that is at most `most` points.
    #[inline(always)]
    #[expect(clippy::too_many_arguments)]
    fn together<L: Lanes<T>>(
        &self,
        lanes: L,
        Run { cloud, places }: &Run,
        axes: usize,
        most: usize,
        around: &mut Neighbourhood<T>,
        rows: &mut Vec<i32>,
        note: &mut impl FnMut(usize, usize),
    ) -> Result<bool> {
        let tree = &self.points.trees[*cloud];
        let queries = self.queries.trees[*cloud].leaves();
        let lines = &queries.lines(places.start / WIDTH)[..axes];
        if !around.gather(lanes, tree, lines, places.len(), self.reach, most)? {
            return Ok(false);
        }
        let query = &mut [T::ZERO; MOST_TREE_AXES][..axes];
        for place in places.clone() {
            let start = rows.len();
            queries.query(place, query);
            around.select(lanes, query, self.reach, self.limit, rows)?;
            note(queries.row(place), rows.len() - start);
        }
        Ok(true)
    }
}
