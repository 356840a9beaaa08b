//! Measures the key-value store beside LMDB, libmdbx and redb.

use chunkwell_benches::harness::{Settings, Suite};
use chunkwell_benches::store::{VERSIONS, cold, diff, direct, ingest, parallel, space, tags, warm};
use clap::Parser;

fn main() {
    if parallel::serve_as_worker() || space::serve_as_victim() {
        return;
    }
    let settings = Settings::parse();
    let mut suite = Suite::new(&settings, "store", &VERSIONS);
    space::one_large_transaction(&settings, &mut suite);
    for run in [
        warm::run,
        cold::run,
        direct::run,
        ingest::run,
        space::run,
        tags::run,
        diff::run,
        cold::beyond_memory,
        direct::beyond_memory,
        parallel::run,
    ] {
        run(&settings, &mut suite);
    }
}
