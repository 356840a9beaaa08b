//! The `chunkwell` command: arguments in, library calls, text out.
//!
//! Data goes to standard output and everything else to standard error. Text from a store or a
//! file name reaches a terminal only with its control characters escaped.

mod bench;
#[cfg(feature = "remote")]
mod cache;
mod check;
mod compact;
mod copy;
mod diff;
mod export;
mod get;
mod head;
mod import;
mod info;
mod keys;
mod ls;
mod merge;
mod open;
mod output;
mod pack;
mod progress;
mod put;
mod restore;
mod rm;
mod rows;
mod source;
mod tag;
mod unpack;

use std::ffi::OsString;

use clap::Parser;

use crate::Result;
use output::{Output, Status, note};

/// An embedded store for chunk blobs and arrays: one file that grows by itself.
#[derive(Parser)]
#[command(name = "chunkwell", bin_name = "chunkwell", version)]
#[command(
    after_help = "A store that is only read may be an s3://, gs://, az:// or http(s):// URL.\n\
                        Exit status: 0 done, 1 failed, damaged or interrupted, 2 bad usage."
)]
enum Command {
    Pack(pack::Arguments),
    Import(import::Arguments),
    Merge(merge::Arguments),
    Head(head::Arguments),
    Info(info::Arguments),
    Ls(ls::Arguments),
    Get(get::Arguments),
    Put(put::Arguments),
    Rm(rm::Arguments),
    Unpack(unpack::Arguments),
    Export(export::Arguments),
    Copy(copy::Arguments),
    Check(check::Arguments),
    Compact(compact::Arguments),
    Tag(tag::Arguments),
    Diff(diff::Arguments),
    Restore(restore::Arguments),
    #[cfg(feature = "remote")]
    Cache(cache::Arguments),
    Bench(bench::Arguments),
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
        // It may quote an argument.
        Err(refusal) if refusal.use_stderr() => {
            refusal.to_string().lines().for_each(note);
            Status::BadUsage
        }
        Err(help) => {
            drop(help.print());
            Status::Done
        }
    };
    status as u8
}

fn execute(command: Command, out: &mut Output) -> Result<Status> {
    match command {
        Command::Pack(arguments) => pack::run(arguments),
        Command::Unpack(arguments) => unpack::run(arguments),
        Command::Head(arguments) => head::run(&arguments, out),
        Command::Ls(arguments) => ls::run(&arguments, out),
        Command::Get(arguments) => get::run(&arguments, out),
        Command::Put(arguments) => put::run(&arguments),
        Command::Rm(arguments) => rm::run(&arguments),
        Command::Info(arguments) => info::run(&arguments, out),
        Command::Check(arguments) => check::run(&arguments, out),
        Command::Copy(arguments) => copy::run(&arguments, out),
        Command::Tag(arguments) => tag::run(&arguments, out),
        Command::Diff(arguments) => diff::run(&arguments, out),
        Command::Restore(arguments) => restore::run(&arguments),
        Command::Compact(arguments) => compact::run(&arguments, out),
        Command::Merge(arguments) => merge::run(&arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Export(arguments) => export::run(arguments, out),
        #[cfg(feature = "remote")]
        Command::Cache(arguments) => cache::run(&arguments, out),
        Command::Bench(arguments) => bench::run(&arguments, out),
    }
}
