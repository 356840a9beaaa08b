//! A small store with one of everything in it, for tests that damage or forge files.

use std::sync::LazyLock;

use chunkwell::{Durability, Store};

use super::{Dice, Model, scratch};

pub(crate) struct Sample {
    /// The file after its last commit, which is durable, and a close.
    pub(crate) image: Vec<u8>,
    pub(crate) model: Model,
    /// The file after each earlier commit. The last of these is deferred.
    pub(crate) history: Vec<Vec<u8>>,
}

pub(crate) static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let (dir, mut dice) = (scratch(), Dice::new(7));
    let path = dir.path().join("sample.cw");
    let store = Store::create(&path).unwrap();
    let (mut model, mut history) = (Model::default(), Vec::new());
    for round in 0..4 {
        history.push(std::fs::read(&path).unwrap());
        let mut txn = store.write().unwrap();
        for number in (0..24).filter(|number| round == 0 || number % 8 == round) {
            // Long keys that differ only at the end make a tree of three levels.
            let key = format!("{number:k>1000}").into_bytes();
            model.put(&mut txn, &key, &dice.bytes(number * 3)).unwrap();
        }
        if round == 0 {
            model.put(&mut txn, b"two segments", &dice.bytes(34_000)).unwrap();
        }
        for (name, count, len) in [("images", 3, 1500), ("labels", 40, 4)] {
            let mut table = txn.create_table(name).unwrap();
            for key in (round..round + count).map(|number| format!("{number:03}").into_bytes()) {
                let value = dice.bytes(len);
                table.put(&key, &value).unwrap();
                model.tables.entry(name.to_owned()).or_default().insert(key, value.into());
            }
        }
        model.change_grid(&mut txn, &mut dice).unwrap();
        txn.commit_with(if round == 2 { Durability::Deferred } else { Durability::Durable })
            .unwrap();
    }
    store.close().unwrap();
    Sample { image: std::fs::read(&path).unwrap(), model, history }
});
