//! Lists as both the printer and messages write them.

use std::fmt::{self, Display, Formatter};

/// Items with `, ` between them.
pub(crate) struct Commas<I>(pub(crate) I);

impl<I: IntoIterator<Item: Display> + Clone> Display for Commas<I> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (index, item) in self.0.clone().into_iter().enumerate() {
            if index > 0 {
                out.write_str(", ")?;
            }
            item.fmt(out)?;
        }
        Ok(())
    }
}
