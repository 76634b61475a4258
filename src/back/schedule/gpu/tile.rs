//! The block of a product that a workgroup computes, and which block is fastest.

use opsmith_runtime::DType;

use super::settings::{PROCESSORS, RUN_BYTES, Settings, THREADS};

/// Both factors pass through shared memory, `depth` steps at a time, as rows along the steps. Each
/// thread, or worker, holds some of the results, and the workers of one slice together hold them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    /// Of the factors and the sums.
    pub dtype: DType,
    /// The rows and columns of results, and how many of those one worker holds.
    pub size: [i64; 2],
    pub each: [i64; 2],
    pub depth: i64,
}

/// The typical sizes of a product, and how its factors reach shared memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Problem {
    pub batch: i64,
    pub size: [i64; 2],
    pub depth: i64,
    pub dtype: DType,
    /// About how many instructions each factor takes for an element; 0 if it is only copied.
    pub effort: [i64; 2],
    /// Whether several workgroups may share the steps of one result.
    pub may_split: bool,
}

impl Tile {
    /// Shared memory holds this many blocks of steps, so that the next arrives during this one.
    pub(crate) const STAGES: i64 = 2;

    /// The elements of a factor in one access.
    pub(crate) fn run(self) -> i64 {
        RUN_BYTES / self.dtype.size() as i64
    }

    /// How many workers of a slice there are along the rows and along the columns.
    pub(crate) fn workers(self) -> [i64; 2] {
        [0, 1].map(|side| self.size[side] / self.each[side])
    }

    /// How many groups of workers share the steps of each block.
    pub(crate) fn slices(self) -> i64 {
        THREADS / (self.workers()[0] * self.workers()[1])
    }

    /// The elements from one row of a factor to the next. An odd count of runs spreads a column
    /// over the memory banks.
    pub(crate) fn pitch(self) -> i64 {
        ((self.depth / self.run()) | 1) * self.run()
    }

    /// The same for the results, which pass through shared memory on their way out.
    pub(crate) fn result_pitch(self) -> i64 {
        self.size[1] + 8
    }

    /// The bytes of one stage of one factor.
    pub(crate) fn factor_bytes(self, side: usize) -> i64 {
        self.size[side] * self.pitch() * self.dtype.size() as i64
    }

    pub(crate) fn result_bytes(self) -> i64 {
        self.slices() * self.size[0] * self.result_pitch() * self.dtype.size() as i64
    }

    fn shared_bytes(self) -> i64 {
        let factors = Self::STAGES * (self.factor_bytes(0) + self.factor_bytes(1));
        factors.max(self.result_bytes())
    }

    /// A guess at the clock cycles that `problem` takes, with its steps in this many parts.
    fn cycles(self, problem: &Problem, parts: i64) -> f64 {
        let count = |all: i64, each: i64| (all as f64 / each as f64).ceil().max(1.0);
        let tiles = count(problem.size[0], self.size[0]) * count(problem.size[1], self.size[1]);
        let groups = tiles * problem.batch.max(1) as f64 * parts as f64;
        let waves = (groups / PROCESSORS as f64).ceil();
        let rounds = count(problem.depth / parts, self.depth);

        let bytes = self.dtype.size() as f64;
        let [rows, columns] = self.size.map(|size| size as f64);
        let products = rows * columns * self.depth as f64;
        let bytes_a_product = bytes * (1.0 / self.each[0] as f64 + 1.0 / self.each[1] as f64);
        let multiplying = products * (bytes / 512.0 + bytes_a_product / 400.0);
        let elements = |side: usize| (self.size[side] * self.depth) as f64;
        let decoding = |side: usize| elements(side) * problem.effort[side] as f64 / 128.0;
        let fetching = (elements(0) + elements(1)) * bytes / 36.0;
        let round = (multiplying + decoding(0) + decoding(1)).max(fetching) + 50.0;
        let leaving = rows * columns * (self.slices() + 3) as f64 / 16.0;
        let busy = waves * (rounds * round + leaving);

        // A second workgroup on the processor works while the first waits for memory.
        let waiting = (waves / 2.0).ceil() * (rounds * 700.0 + leaving);
        let partial_bytes = groups * rows * columns * self.dtype.size() as f64;
        let joining = f64::from(parts > 1) * (3500.0 + partial_bytes / 1500.0);
        busy.max(waiting) + 0.2 * busy.min(waiting) + joining
    }
}

/// Every tile that the device has room for.
fn candidates(problem: &Problem, settings: Settings) -> Vec<Tile> {
    const SIZES: [i64; 4] = [128, 64, 32, 16];
    const SHARES: [[i64; 2]; 5] = [[8, 8], [8, 4], [4, 4], [2, 2], [1, 1]];
    let dtype = problem.dtype;
    // Wider sums would not fit a thread's registers.
    let shares = &SHARES[if dtype.size() > 4 { 2 } else { 0 }..];
    let mut tiles = Vec::new();
    for size in SIZES
        .into_iter()
        .flat_map(|rows| SIZES.map(|it| [rows, it]))
    {
        for &each in shares
            .iter()
            .filter(|it| it[0] <= size[0] && it[1] <= size[1])
        {
            for row_bytes in [64, 128, 256] {
                let depth = row_bytes / dtype.size() as i64;
                let tile = Tile {
                    dtype,
                    size,
                    each,
                    depth,
                };
                // Each thread works out the addresses of its runs, and may hold them meanwhile.
                let runs = (size[0] + size[1]) * row_bytes / RUN_BYTES / THREADS;
                let suits = |tile: &Tile| {
                    (1..=8).contains(&tile.slices())
                        && depth % (tile.slices() * tile.run()) == 0
                        && runs <= 8
                        && tile.shared_bytes() <= settings.shared_bytes
                };
                tiles.extend(Some(tile).filter(suits));
            }
        }
    }
    tiles
}

/// The best tile, and the number of parts in which different workgroups take the steps.
pub(super) fn choose(problem: &Problem, settings: Settings) -> Option<(Tile, i64)> {
    const MAX_PARTS: i64 = 16;
    let most = if problem.may_split { MAX_PARTS } else { 1 };
    let splits = |tile: Tile| {
        let divides = move |parts: &i64| *parts == 1 || problem.depth % (parts * tile.depth) == 0;
        (1..=most).filter(divides).map(move |parts| (tile, parts))
    };
    let choices = candidates(problem, settings).into_iter().flat_map(splits);
    let timed = choices.map(|(tile, parts)| (tile.cycles(problem, parts), (tile, parts)));
    Some(timed.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
}
