//! Class folders as records of image, label and path, numbered and ordered as torchvision's
//! `ImageFolder` has them.

use std::fs;
use std::path::Path;

use super::choice::Choice;
use super::listing::Listed;
use super::options::PackOptions;
use crate::array::{DType, Field, RecordColumns, Schema, escape_name};
use crate::convert::job::Summary;
use crate::convert::litter::{LITTER, is_litter};
use crate::convert::paths::{join_names, last_name};
use crate::{Error, ErrorKind, Result, WriteTxn};

/// The attribute of the labels that lists the names of the classes.
const CLASSES_ATTRIBUTE: &str = "classes";
const IMAGE_EXTENSIONS: [&str; 14] = [
    "jpg", "jpeg", "png", "ppm", "bmp", "pgm", "tif", "tiff", "webp", "gif", "avif", "heic", "jxl",
    "jfif",
];

/// The records to make of a folder.
pub(super) struct Labels {
    pub(super) path: String,
    /// In order: a label is a place here.
    classes: Vec<String>,
}

impl Labels {
    /// Finds the classes, keeps those of `files` that are samples, and puts them in order.
    pub(super) fn new(
        folder: &Path,
        files: &mut Vec<Listed>,
        options: &PackOptions,
        summary: &mut Summary,
    ) -> Result<Self> {
        let path =
            options.name.clone().unwrap_or_else(|| escape_name(&last_name(folder)).into_owned());
        let labels =
            Self { path: path.trim_matches('/').into(), classes: classes_in(folder, options)? };
        let mut keep = |files: &mut Vec<Listed>,
                        objection: &dyn Fn(&[u8]) -> Option<&'static str>| {
            files.retain(|file| {
                objection(&file.name).map(|it| summary.skip(&*file.name, it)).is_none()
            });
        };
        keep(files, &|name| match name {
            _ if is_litter(name) => Some(LITTER),
            _ if name.split(|&byte| byte == b'/').any(|part| part.starts_with(b".")) => {
                Some("it is hidden")
            }
            _ if str::from_utf8(name).is_err() => Some("its name is not UTF-8"),
            _ => labels.label_of(name).is_none().then_some("it is in no class folder"),
        });
        if options.include.is_empty() && files.iter().any(|file| is_image(&file.name)) {
            keep(files, &|name| {
                (!is_image(name)).then_some("it is no image; include chooses other files")
            });
        }
        if files.is_empty() {
            let mut message =
                "labels need a folder for each class, and none has a file to pack".to_owned();
            message.extend(summary.skipped.first().map(|skipped| format!("; skipped {skipped}")));
            return Err(Error::new(ErrorKind::InvalidInput, message).in_file(folder));
        }
        let has = |name: &str| labels.classes.iter().any(|it| it.eq_ignore_ascii_case(name));
        if has("train") && ["val", "valid", "validation", "test"].into_iter().any(has) {
            let warning = "the classes are named like splits; if they are, pack each by itself";
            summary.warnings.push(warning.into());
        }
        files.sort_by_cached_key(|file| {
            let folder = file.name.iter().rposition(|&byte| byte == b'/').unwrap_or(0);
            (labels.label_of(&file.name), file.name[..folder].to_vec())
        });
        Ok(labels)
    }

    fn label_of(&self, name: &[u8]) -> Option<usize> {
        let class = &name[..name.iter().position(|&byte| byte == b'/')?];
        self.classes.binary_search_by(|known| known.as_bytes().cmp(class)).ok()
    }

    pub(super) fn create(&self, txn: &mut WriteTxn) -> Result<()> {
        let columns = [("image", DType::Bytes), ("label", DType::I64), ("path", DType::Text)];
        let fields = columns.map(|(name, dtype)| Field::column(name, dtype, &[]));
        txn.create_records(&self.path, &Schema::new(fields.to_vec()))?;
        let attributes = serde_json::json!({ CLASSES_ATTRIBUTE: self.classes });
        txn.set_attributes(&join_names(&self.path, "label"), &attributes.to_string())
    }

    /// Adds files, each with its contents. `prefix` goes before their paths.
    pub(super) fn append(
        &self,
        txn: &mut WriteTxn,
        prefix: &[u8],
        files: &[(&Listed, Vec<u8>)],
    ) -> Result<()> {
        let names = || files.iter().map(|(file, _)| &*file.name);
        let images: Vec<_> = files.iter().map(|(_, contents)| contents).collect();
        let labels: Vec<_> =
            names().filter_map(|name| i64::try_from(self.label_of(name)?).ok()).collect();
        let paths = names().map(|name| String::from_utf8([prefix, name].concat()));
        let paths: Vec<_> = paths.collect::<Result<_, _>>().map_err(|_| {
            Error::new(ErrorKind::InvalidInput, "the prefix of the paths must be UTF-8")
        })?;
        let batch =
            RecordColumns::new(files.len()).bytes("image", &images).values("label", &labels);
        txn.records(&self.path)?.append(&batch.text("path", &paths))
    }
}

/// The folders in `folder`. An empty one counts, so that the splits of a dataset agree.
fn classes_in(folder: &Path, options: &PackOptions) -> Result<Vec<String>> {
    let failed = |error| Error::io("list the folder", error).in_file(folder);
    let (choice, mut classes) = (Choice::new(options)?, Vec::new());
    for entry in fs::read_dir(folder).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        if let Ok(name) = entry.file_name().into_string()
            && entry.path().is_dir()
            && !(name.starts_with('.')
                || is_litter(name.as_bytes())
                || choice.excludes(name.as_ref(), true))
        {
            classes.push(name);
        }
    }
    classes.sort_unstable();
    Ok(classes)
}

fn is_image(name: &[u8]) -> bool {
    let extension = name.rsplit(|&byte| byte == b'.').next().unwrap_or(name);
    IMAGE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known.as_bytes()))
}
