//! Chunkwell's arrays beside zarrs.

use chunkwell_benches::harness::Settings;
use clap::Parser;

fn main() {
    chunkwell_benches::arrays::run(&Settings::parse());
}
