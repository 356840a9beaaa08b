//! Measures the key-value store beside LMDB, libmdbx and redb.

use chunkwell_benches::harness::{Settings, Suite};
use chunkwell_benches::store::{VERSIONS, cold, ingest, parallel, space, warm};
use clap::Parser;

fn main() {
    if parallel::serve_as_worker() {
        return;
    }
    let settings = Settings::parse();
    let mut suite = Suite::new(&settings, "store", &VERSIONS);
    for run in [warm::run, cold::run, ingest::run, space::run, cold::beyond_memory, parallel::run] {
        run(&settings, &mut suite);
    }
}
