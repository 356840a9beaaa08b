//! Shuffled, sharded and prefetched reading for training loops.
