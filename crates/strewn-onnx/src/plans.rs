//! The coordinate maps and kernel maps that the nodes of one run share.
//!
//! Only plain tensors pass between nodes, so a map is found again by comparing coordinates, which
//! costs far less than a layer. No file can then name a map that is not there, and a miss only
//! builds one again. The runtime walks a run on the calling thread, so each thread keeps its own.
//! It does not say when a run ends: a thread forgets its maps when it meets a node for the second
//! time.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use strewn::coords::{CoordinateMap, KernelMap, Region};
use strewn::exec::Executor;
use strewn::segment::{Keys, Segments};
use strewn::{Result, Rows};

thread_local!(static PLANS: RefCell<Plans> = RefCell::default());

/// A node's access to the plans.
pub(crate) struct Planner(u64);

impl Planner {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    /// Call it once in each run of the node.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut Plans) -> Result<R>) -> Result<R> {
        // They are taken out, so that a failure drops them.
        let mut plans = PLANS.take();
        if plans.nodes.contains(&self.0) {
            plans = Plans::default();
        }
        plans.nodes.insert(self.0);
        let result = work(&mut plans)?;
        PLANS.set(plans);
        Ok(result)
    }
}

impl Drop for Planner {
    fn drop(&mut self) {
        // A thread that is ending has already dropped its plans.
        let _ = PLANS.try_with(RefCell::take);
    }
}

pub(crate) struct Sites {
    pub(crate) map: CoordinateMap,
    has_repeats: bool,
}

/// Pairs each target site `u` with the source sites `u + offset`.
pub(crate) struct Window {
    source: Rc<Sites>,
    target: Rc<Sites>,
    region: Region,
    has_own_centres: bool,
    pub(crate) pairs: KernelMap,
    edges: OnceCell<Segments<'static>>,
}

#[derive(Default)]
pub(crate) struct Plans {
    nodes: HashSet<u64>,
    sites: Vec<Rc<Sites>>,
    windows: Vec<Rc<Window>>,
}

impl Plans {
    /// Keeps a new map, whose coordinates are distinct.
    pub(crate) fn keep(&mut self, map: CoordinateMap) {
        self.sites.push(Rc::new(Sites { map, has_repeats: false }));
    }

    /// The map with these rows, at any tensor stride.
    pub(crate) fn sites(&mut self, rows: Rows<'_, i32>, exec: &dyn Executor) -> Result<Rc<Sites>> {
        let is_same = |known: &&Rc<Sites>| {
            let known = known.map.coordinates();
            known.width() == rows.width() && known.data() == rows.data()
        };
        if let Some(known) = self.sites.iter().find(is_same) {
            return Ok(Rc::clone(known));
        }
        let ones = vec![1; rows.width().saturating_sub(1).min(64)];
        let new = CoordinateMap::insert_keeping_rows(rows, &ones, exec)?;
        let sites = Rc::new(Sites { has_repeats: new.unique.len() < rows.rows(), map: new.map });
        self.sites.push(Rc::clone(&sites));
        Ok(sites)
    }

    /// With `own_centres`, the middle offset reads a target's own row, even if its site repeats.
    pub(crate) fn window(
        &mut self,
        source: Rows<'_, i32>,
        target: Rows<'_, i32>,
        region: &Region,
        own_centres: bool,
        exec: &dyn Executor,
    ) -> Result<Rc<Window>> {
        let is_one_tensor =
            std::ptr::eq(source.data(), target.data()) && source.width() == target.width();
        let source = self.sites(source, exec)?;
        let target = if is_one_tensor { Rc::clone(&source) } else { self.sites(target, exec)? };
        let has_own_centres = own_centres && source.has_repeats && Rc::ptr_eq(&source, &target);
        let is_same = |known: &&Rc<Window>| {
            Rc::ptr_eq(&known.source, &source)
                && Rc::ptr_eq(&known.target, &target)
                && known.has_own_centres == has_own_centres
                && known.region == *region
        };
        if let Some(known) = self.windows.iter().find(is_same) {
            return Ok(Rc::clone(known));
        }
        let mut pairs = KernelMap::between(&source.map, &target.map, region, exec)?;
        if has_own_centres {
            pairs = with_own_centres(&pairs, exec)?;
        }
        let region = region.clone();
        let window =
            Window { source, target, region, has_own_centres, pairs, edges: OnceCell::new() };
        let window = Rc::new(window);
        self.windows.push(Rc::clone(&window));
        Ok(window)
    }
}

fn with_own_centres(map: &KernelMap, exec: &dyn Executor) -> Result<KernelMap> {
    let mut pairs = map.pairs(exec)?;
    for ((&offset, source), &target) in
        pairs.offsets.iter().zip(&mut pairs.sources).zip(&pairs.targets)
    {
        if offset as usize == map.volume() / 2 {
            *source = target;
        }
    }
    KernelMap::from_pairs(&pairs, map.volume(), map.sources(), map.targets(), exec)
}

impl Window {
    /// The pairs by target, labelled with their offsets.
    pub(crate) fn edges(&self, exec: &dyn Executor) -> Result<&Segments<'static>> {
        if let Some(edges) = self.edges.get() {
            return Ok(edges);
        }
        let lists = self.pairs.pairs(exec)?;
        let column = |numbers: &[u32], size| Keys::new(numbers, size, exec);
        let edges = Segments::from_edges(
            &column(&lists.sources, self.pairs.sources())?,
            &column(&lists.targets, self.pairs.targets())?,
            Some(&column(&lists.offsets, self.pairs.volume())?),
            exec,
        )?;
        Ok(self.edges.get_or_init(|| edges))
    }
}
