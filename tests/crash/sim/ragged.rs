//! The model's ragged array.

use chunkwell::array::{ArraySpec, Codec, DType, Row, Select};
use chunkwell::{Result, Snapshot, WriteTxn};

use super::Dice;

pub(crate) const TOKENS: &str = "tokens";

/// The rows of the array [`TOKENS`], some of which are null.
pub(crate) type Rows = Vec<Option<Vec<u8>>>;

fn borrowed(rows: &[Option<Vec<u8>>]) -> Vec<Row<'_>> {
    rows.iter().map(|row| row.as_deref().map_or(Row::NULL, Row::raw)).collect()
}

/// Whether the snapshot has exactly these rows, or no such array.
pub(crate) fn is_in(rows: Option<&Rows>, snapshot: &Snapshot) -> Result<bool> {
    let (Some(rows), Some(_)) = (rows, snapshot.node_kind(TOKENS)?) else {
        return Ok(rows.is_none() && snapshot.node_kind(TOKENS)?.is_none());
    };
    let array = snapshot.array(TOKENS)?;
    Ok(array.read_rows(0..array.len())?.iter().eq(borrowed(rows)))
}

/// Makes one random change to the rows and in the transaction.
pub(crate) fn change(model: &mut Option<Rows>, txn: &mut WriteTxn, dice: &mut Dice) -> Result<()> {
    if model.is_none() {
        let spec = ArraySpec::ragged(DType::U8, 0, &[None]).nullable(true);
        txn.create_array(TOKENS, spec.codec(dice.pick(&[Codec::None, Codec::Lz4])))?;
    }
    let (rows, mut array) = (model.get_or_insert_default(), txn.array(TOKENS)?);
    let mut new = Vec::new();
    for _ in 0..=dice.below(6) {
        let most = dice.pick(&[8, 100, 1500, 1500, 9000]);
        let (len, mask) = (dice.below(most), dice.pick(&[1, 255]));
        let bytes = dice.bytes(len).iter().map(|byte| byte & mask).collect();
        new.push(Some(bytes).filter(|_| !dice.one_in(8)));
    }
    match dice.below(5) {
        4 => {
            let mask: Vec<_> = rows.iter().map(|_| dice.one_in(3)).collect();
            let mut is_deleted = mask.iter();
            rows.retain(|_| !is_deleted.next().unwrap());
            array.delete_rows(&Select::Mask(&mask)).map(drop)
        }
        0 => {
            rows.resize(dice.below(20), Some(Vec::new()));
            array.resize(&[rows.len() as u64, 0])
        }
        1 if !rows.is_empty() => {
            let at: Vec<_> = new.iter().map(|_| dice.below(rows.len()) as u64).collect();
            at.iter().zip(&new).for_each(|(&at, row)| rows[at as usize].clone_from(row));
            array.write_rows(&at, &borrowed(&new))
        }
        _ => {
            rows.extend_from_slice(&new);
            array.append_rows(&borrowed(&new))
        }
    }
}
