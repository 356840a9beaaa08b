//! Brings archives into a store, in one transaction.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use super::input::is_compressed;
use super::keys::Keys;
use super::members::Walk;
use super::samples::{KEY_COLUMN, Samples};
use crate::array::{Codec, DType, Field, Schema};
use crate::convert::dense::read_error;
use crate::convert::destination::{Target, folder_of};
use crate::convert::import_options::ImportOptions;
use crate::convert::job::{Meter, Summary};
use crate::convert::values::table_for;
use crate::{Error, ErrorKind, Result};

/// Samples become the records `default_name`, unless the options name them.
pub(in crate::convert) fn import(
    (shards, default_name): (&[PathBuf], &str),
    target: &mut Target<'_>,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    if !options.samples && options.codec.is_some_and(|codec| codec != Codec::None) {
        let message = "only arrays can have a codec; turn samples on to make records of a tar";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let (mut total, mut any_is_compressed) = (0u64, false);
    for path in shards {
        meter.poll()?;
        let mut start = Vec::new();
        let len = File::open(path).and_then(|file| {
            (&file).take(4).read_to_end(&mut start)?;
            Ok(file.metadata()?.len())
        });
        total = total.saturating_add(len.map_err(|error| read_error(error).in_file(path))?);
        any_is_compressed |= is_compressed(&start);
    }
    meter.expect(total);
    let folder = folder_of(target.path());
    // The room that is needed is not known: small members take far less than their headers.
    target.add(0, meter, |txn, meter| {
        if !options.samples {
            let mut keys = Keys::new(table_for(txn, options.name.as_deref())?, shards, folder);
            let before = keys.len();
            let summary = Walk::run(shards, &mut keys, meter)?;
            return Ok(Summary { entries: keys.len() - before, ..summary });
        }
        let path = options.name.as_deref().unwrap_or(default_name).trim_matches('/');
        let schema = Schema::new(vec![Field::column(KEY_COLUMN, DType::Text, &[])]);
        txn.create_records(path, &schema.codec(options.codec_for(any_is_compressed)))?;
        let mut samples = Samples::new(txn, path, shards);
        let summary = Walk::run(shards, &mut samples, meter)?;
        Ok(Summary { records: vec![(path.to_owned(), samples.finish()?)], ..summary })
    })
}
