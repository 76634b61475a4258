//! Five compiled models in one library.
#![deny(warnings, missing_docs)]

/// Has state, a written input, and names that are no identifiers.
pub mod counter {
    include!(concat!(env!("OUT_DIR"), "/counter.rs"));
}

/// Has two entries, which share state.
pub mod history {
    include!(concat!(env!("OUT_DIR"), "/history.rs"));
}

/// Has dynamic shapes, a high rank, and separate weights.
pub mod narrow {
    include!(concat!(env!("OUT_DIR"), "/narrow.rs"));
}

/// Draws random numbers.
pub mod noise {
    include!(concat!(env!("OUT_DIR"), "/noise.rs"));
}

/// Has neither inputs nor outputs.
pub mod nothing {
    include!(concat!(env!("OUT_DIR"), "/nothing.rs"));
}
