//! The `chunkwell` command.

fn main() {}
