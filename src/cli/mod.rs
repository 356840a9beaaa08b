//! The `chunkwell` command.
