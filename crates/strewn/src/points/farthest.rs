//! Farthest-point sampling. Each box stores its greatest distance to the picks so far, and a new
//! pick skips every box that is farther away than that.

use super::blocks::{Line, NONE, WIDTH, not_above, to_boxes, to_points};
use super::index::{Index, Tree, box_axes};
use crate::error::{Result, ensure};
use crate::exec::{self, Executor, SharedMut};
use crate::simd::{Kernel, Lanes, TileShape, prefetch_row};
use crate::{Float, memory};

impl<T: Float> Index<T> {
    /// Writes `counts[cloud]` rows of each cloud in turn, starting with its row `starts[cloud]`.
    /// Each later one has the greatest distance to the nearest that came before it.
    ///
    /// # Errors
    /// If a start is outside a cloud that is sampled, or the lengths disagree.
    pub fn farthest(
        &self,
        counts: &[usize],
        starts: &[usize],
        out: &mut [i64],
        exec: &dyn Executor,
    ) -> Result<()> {
        let clouds = self.clouds.parts();
        for (name, given) in [("counts", counts.len()), ("starts", starts.len())] {
            ensure!(given == clouds, Shape, "there are {clouds} clouds, but {given} {name}");
        }
        let mut firsts = memory::zeros(clouds)?;
        let mut total = 0usize;
        for (cloud, (&count, &start)) in counts.iter().zip(starts).enumerate() {
            let len = self.clouds.part(cloud).len();
            ensure!(
                count == 0 || start < len,
                Argument,
                "cloud {cloud} has {len} points, so it cannot be sampled from its row {start}"
            );
            (firsts[cloud], total) = (total, total.saturating_add(count));
        }
        ensure!(
            out.len() == total,
            Shape,
            "the output has {} values, but needs {total}",
            out.len()
        );
        let out = SharedMut::new(out);
        exec::try_map(exec, clouds, |cloud| {
            // SAFETY: each cloud's samples start where the last one's end.
            let out = unsafe { out.part(firsts[cloud], counts[cloud]) };
            if out.is_empty() {
                return Ok(());
            }
            let start = (self.clouds.part(cloud).start + starts[cloud]) as i32;
            TileShape::native().run(Sampler::new(&self.trees[cloud], self.axes, start, out)?)
        })?;
        Ok(())
    }
}

/// For each point of a block, or the farthest point of each box: its squared distance to the nearest
/// pick, its row, and its place among the leaves.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Farthest<T> {
    distances: Line<T>,
    rows: Line<i32>,
    places: Line<u32>,
}

struct Sampler<'a, T> {
    tree: &'a Tree<T>,
    /// A block for each of the tree's.
    levels: Vec<Vec<Farthest<T>>>,
    /// For each level, the blocks that the present pick may change.
    touched: Vec<Vec<usize>>,
    pick: Vec<T>,
    start: usize,
    out: &'a mut [i64],
}

impl<'a, T: Float> Sampler<'a, T> {
    fn new(tree: &'a Tree<T>, axes: usize, start: i32, out: &'a mut [i64]) -> Result<Self> {
        let mut levels = Vec::new();
        let mut touched = Vec::new();
        for level in &tree.levels {
            let mut farthest = Vec::new();
            let mut blocks = Vec::new();
            memory::reserve(&mut farthest, level.len())?;
            memory::reserve(&mut blocks, level.len())?;
            farthest.extend(level.rows.iter().enumerate().map(|(block, &rows)| Farthest {
                distances: rows.map(|row| if row == NONE { T::BOTTOM } else { T::TOP }),
                rows,
                places: std::array::from_fn(|place| (block * WIDTH + place) as u32),
            }));
            // The first pick visits every block, which tells each box its farthest point.
            blocks.extend(0..level.len());
            levels.push(farthest);
            touched.push(blocks);
        }
        let start = tree.leaves().rows.as_flattened().iter().position(|&row| row == start);
        let start = start.expect("the start is in the cloud");
        Ok(Self { tree, levels, touched, pick: memory::zeros(axes)?, start, out })
    }

    /// Lists the blocks that `pick` may change, from the root down.
    #[inline(always)]
    fn descend<L: Lanes<T>>(&mut self, lanes: L, pick: &[T]) {
        for level in (1..self.levels.len()).rev() {
            let (below, above) = self.touched.split_at_mut(level);
            below[level - 1].clear();
            for &block in &above[0] {
                let lines = self.tree.levels[level].lines(block);
                let distances = to_boxes(lanes, lines, &pick[..box_axes(pick.len())]);
                let nearer =
                    not_above(lanes, &self.levels[level][block].distances, &distances).others();
                for child in nearer.map(|place| block * WIDTH + place) {
                    // In a large cloud, each pick lands in memory that has left the caches.
                    let lines = self.tree.levels[level - 1].lines(child);
                    prefetch_row(lines.as_ptr(), lines.len().max(1));
                    prefetch_row(&raw const self.levels[level - 1][child], 1);
                    below[level - 1].push(child);
                }
            }
        }
    }

    /// Brings those blocks up to date, and returns the place of the farthest point.
    #[inline(always)]
    fn ascend<L: Lanes<T>>(&mut self, lanes: L, pick: &[T]) -> usize {
        for &leaf in &self.touched[0] {
            let [new] = to_points(lanes, self.tree.leaves().lines(leaf), [pick]);
            let known = &mut self.levels[0][leaf].distances;
            for at in (0..WIDTH / L::LANES).map(|part| part * L::LANES) {
                let nearer = lanes.at_most(lanes.get(known, at), lanes.get(&new, at));
                lanes.set(known, at, nearer);
            }
        }
        for level in 1..self.levels.len() {
            let (below, above) = self.levels.split_at_mut(level);
            for &block in &self.touched[level - 1] {
                let child = &below[level - 1][block];
                let parent = &mut above[0][block / WIDTH];
                let from = child.farthest(lanes);
                let to = block % WIDTH;
                (parent.distances[to], parent.rows[to]) = (child.distances[from], child.rows[from]);
                parent.places[to] = child.places[from];
            }
        }
        let root = &self.levels[self.levels.len() - 1][0];
        root.places[root.farthest(lanes)] as usize
    }

    #[inline(always)]
    fn sample<L: Lanes<T>>(&mut self, lanes: L, pick: &mut [T]) {
        let leaves = self.tree.leaves();
        let mut place = self.start;
        for number in 0..self.out.len() {
            self.out[number] = leaves.row(place) as i64;
            leaves.query(place, pick);
            if number > 0 {
                self.descend(lanes, pick);
            }
            place = self.ascend(lanes, pick);
        }
    }
}

impl<T: Float> Farthest<T> {
    #[inline(always)]
    fn farthest<L: Lanes<T>>(&self, lanes: L) -> usize {
        let mut greatest = lanes.get(&self.distances, 0);
        for part in 1..WIDTH / L::LANES {
            greatest = lanes.at_least(greatest, lanes.get(&self.distances, part * L::LANES));
        }
        let tied = not_above(lanes, &[lanes.greatest(greatest); WIDTH], &self.distances);
        tied.min_by_key(|&place| self.rows[place]).unwrap_or(0)
    }
}

impl<T: Float> Kernel<T> for Sampler<'_, T> {
    type Output = Result<()>;

    fn run<L: Lanes<T>>(mut self, lanes: L) -> Result<()> {
        let mut pick = std::mem::take(&mut self.pick);
        lanes.enter(
            #[inline(always)]
            || match pick.len() {
                3 => self.sample(lanes, &mut [T::ZERO; 3]),
                _ => self.sample(lanes, &mut pick),
            },
        );
        Ok(())
    }
}
