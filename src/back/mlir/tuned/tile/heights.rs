//! Covers a count of rows with tiles.

use crate::loops::SymInt;

/// The rows as `tall.0` tiles of height `tall.1`, and then `short.0` of height `short.1`.
pub(super) struct Heights {
    pub tall: (SymInt, i64),
    pub short: (SymInt, i64),
    /// Whether the last tile may reach past the rows, and so repeats the last one.
    pub overhangs: bool,
    /// How many rows the last tile moves back to fit. It sums those again, but does not store them.
    pub overlap: i64,
}

impl Heights {
    /// A static count gets two nearly equal heights, so that there is no thin remainder. But the
    /// second doubles the code, so a few rows are rather summed twice.
    pub(super) fn new(rows: SymInt, most: i64) -> Self {
        const ROWS_PER_REPEAT: i64 = 48;
        let Some(rows) = rows.as_constant().filter(|&rows| rows > 0) else {
            let short = (most / 3).max(1);
            return Self {
                tall: (rows / most, most),
                short: ((rows % most).ceil_div(short), short),
                overhangs: true,
                overlap: 0,
            };
        };
        let tiles = (rows + most - 1) / most;
        let height = (rows + tiles - 1) / tiles;
        let short = tiles * height - rows;
        let common = height - i64::from(2 * short > tiles);
        let (count, overlap) = ((rows + common - 1) / common, (-rows).rem_euclid(common));
        if overlap * ROWS_PER_REPEAT <= rows {
            return Self {
                tall: (count.into(), common),
                short: (0.into(), common),
                overhangs: false,
                overlap,
            };
        }
        Self {
            tall: ((tiles - short).into(), height),
            short: (short.into(), height - 1),
            overhangs: false,
            overlap: 0,
        }
    }
}
