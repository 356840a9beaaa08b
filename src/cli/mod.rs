//! The `chunkwell` command: arguments in, library calls, text out.
//!
//! Data goes to standard output and everything else to standard error. Text from a store or a
//! file name reaches a terminal only with its control characters escaped.

mod bench;
mod check;
mod copy;
mod export;
mod get;
mod import;
mod info;
mod keys;
mod ls;
mod merge;
mod output;
mod pack;
mod progress;
mod put;
mod rm;
mod unpack;

use std::ffi::OsString;
use std::path::Path;

use clap::Parser;

use crate::{Result, Store};
use output::{Output, note};

/// An embedded store for chunk blobs and arrays: one file that grows by itself.
#[derive(Parser)]
#[command(name = "chunkwell", bin_name = "chunkwell", version)]
#[command(after_help = "Exit status: 0 done, 1 failed or damaged, 2 bad usage.")]
enum Command {
    Pack(pack::Arguments),
    Unpack(unpack::Arguments),
    Ls(ls::Arguments),
    Get(get::Arguments),
    Put(put::Arguments),
    Rm(rm::Arguments),
    Info(info::Arguments),
    Check(check::Arguments),
    Copy(copy::Arguments),
    Merge(merge::Arguments),
    Import(import::Arguments),
    Export(export::Arguments),
    Bench(bench::Arguments),
}

/// How a command that ran to its end went. It has already said why, if not well.
#[derive(Clone, Copy)]
enum Status {
    Done = 0,
    Failed = 1,
    BadUsage = 2,
}

/// Runs the command that `args` give, after the program's name, and returns its exit status.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let status = match Command::try_parse_from(args) {
        Ok(command) => {
            let mut out = Output::new();
            match execute(command, &mut out).and_then(|status| out.finish().map(|()| status)) {
                Ok(status) => status,
                Err(_) if out.is_closed() => Status::Done,
                Err(error) => {
                    note(format_args!("error: {error}"));
                    Status::Failed
                }
            }
        }
        Err(refusal) => {
            drop(refusal.print());
            if refusal.use_stderr() { Status::BadUsage } else { Status::Done }
        }
    };
    status as u8
}

fn execute(command: Command, out: &mut Output) -> Result<Status> {
    match command {
        Command::Pack(arguments) => pack::run(arguments),
        Command::Unpack(arguments) => unpack::run(arguments),
        Command::Ls(arguments) => ls::run(&arguments, out),
        Command::Get(arguments) => get::run(&arguments, out),
        Command::Put(arguments) => put::run(&arguments),
        Command::Rm(arguments) => rm::run(&arguments),
        Command::Info(arguments) => info::run(&arguments, out),
        Command::Check(arguments) => check::run(&arguments, out),
        Command::Copy(arguments) => copy::run(&arguments, out),
        Command::Merge(arguments) => merge::run(&arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Export(arguments) => export::run(arguments, out),
        Command::Bench(arguments) => bench::run(&arguments, out),
    }
}

fn open_to_read(path: &Path) -> Result<Store> {
    Store::options().read_only(true).open(path)
}

/// Also opens a store that is cut short.
fn open_to_examine(path: &Path) -> Result<Store> {
    Store::options().read_only(true).allow_truncated(true).open(path)
}

/// Begins a write, and says so if that means waiting.
fn begin_write(store: &Store) -> Result<crate::WriteTxn> {
    store.try_write()?.map_or_else(
        || {
            note("waiting for another writer to finish");
            store.write()
        },
        Ok,
    )
}
