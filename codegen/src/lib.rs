//! Generates opsmith from `registry/` and `dialects/`.
