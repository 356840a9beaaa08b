//! Writers move money between accounts and readers add it up, while they tag, restore, fork and
//! are killed, and another process compacts.

use std::hash::{BuildHasher, RandomState};

use chunkwell::testing::Tuning;
use chunkwell::{Compaction, Durability, ErrorKind, Snapshot, Store, WriteTxn};

use crate::support::{Job, Scene, Worker, number, pause, say};

const ACCOUNTS: u64 = 200;
const ROLES: [&str; 6] = ["writer 1", "writer 2", "writer 3", "reader", "reader", "compactor"];

fn below(bound: u64) -> u64 {
    RandomState::new().hash_one(std::process::id()) % bound
}

/// An account is its balance, repeated to a length that keeps changing. All of them add up to zero.
fn add(txn: &mut WriteTxn, account: u64, amount: u64) {
    let mut accounts = txn.create_table("accounts").unwrap();
    let key = account.to_be_bytes();
    let balance = number(accounts.get(key).unwrap()).wrapping_add(amount);
    let most = 1 << below(14);
    accounts.put(key, balance.to_le_bytes().repeat(1 + below(most) as usize)).unwrap();
}

fn audit(snapshot: &Snapshot) {
    let (accounts, mut total) = (snapshot.table("accounts").unwrap(), 0_u64);
    for account in &accounts {
        let (_, value) = account.unwrap();
        assert!(value[8..] == value[..value.len() - 8], "a value has changed in part");
        total = total.wrapping_add(number(Some(value)));
    }
    assert_eq!((accounts.len(), total), (ACCOUNTS, 0));
}

/// Returns how many transfers this role has made.
fn transfer(store: &Store, role: &str) -> u64 {
    let mut txn = store.write().unwrap();
    for _ in 0..=below(8) {
        let amount = below(1 << 40);
        add(&mut txn, below(ACCOUNTS), amount);
        add(&mut txn, below(ACCOUNTS), amount.wrapping_neg());
    }
    let count = number(txn.get(role).unwrap()) + 1;
    txn.put(role, count.to_le_bytes()).unwrap();
    txn.commit_with(if below(4) == 0 { Durability::Durable } else { Durability::Deferred })
        .unwrap();
    count
}

/// A writer's tag is named after it, and says how many transfers it had made.
fn move_tag(store: &Store, role: &str) {
    if store.find_tag(role).is_ok() {
        let mut txn = store.write().unwrap();
        txn.delete_tag(role).unwrap();
        txn.commit_with(Durability::Deferred).unwrap();
    }
    let count = number(store.read().unwrap().get(role).unwrap());
    store.tag(role, &count.to_string()).unwrap();
}

/// The audited commit of a writer's tag, which that writer may delete at any moment.
fn read_tag(store: &Store, role: &str) -> Option<Snapshot> {
    let found = store.find_tag(role).and_then(|tag| Ok((tag, store.read_tag(role)?)));
    let (tag, snapshot) = match found {
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        found => found.unwrap(),
    };
    audit(&snapshot);
    let count = number(snapshot.get(role).unwrap()).to_string();
    assert!(
        snapshot.commit_number() > tag.commit || (snapshot.id(), count) == (tag.id, tag.message)
    );
    Some(snapshot)
}

/// Takes the accounts back to a tag, and keeps the counts of transfers.
fn restore(store: &Store, tagged: &Snapshot) {
    let mut txn = store.write().unwrap();
    let counts =
        txn.iter().map(Result::unwrap).map(|(role, count)| (role.to_vec(), count.to_vec()));
    let counts: Vec<_> = counts.collect();
    txn.restore(tagged).unwrap();
    for (role, count) in counts {
        txn.put(role, count).unwrap();
    }
    txn.commit_with(Durability::Deferred).unwrap();
}

/// Its steps are so short that the longer accounts take several.
fn compact_for_ever(job: &Job) {
    let (step_bytes, reader_wait) = (32 << 10, std::time::Duration::from_millis(5));
    let tuning = Tuning { step_bytes, reader_wait, growth_bytes: 4096, ..Tuning::default() };
    let store = Store::options().tuning(tuning).open(&job.path).unwrap();
    loop {
        let speak = |_: &Compaction| {
            say(0);
            Ok(())
        };
        store.compact_with(speak).unwrap();
        if cfg!(windows) {
            pause();
        }
    }
}

fn work(job: &Job) {
    if job.role == "compactor" {
        return compact_for_ever(job);
    }
    let mut store = job.store();
    let mut held = store.read().unwrap();
    for step in 1_u64.. {
        // Wine keeps every closed description open while the file has a lock, and would run out.
        if cfg!(windows) && step.is_multiple_of(10) {
            pause();
        }
        if job.role == "reader" {
            let newest = store.read().unwrap();
            assert!(newest.commit_number() >= held.commit_number());
            audit(&newest);
            say(0);
        } else {
            say(transfer(&store, &job.role));
        }
        match below(16) {
            0 => audit(&std::mem::replace(&mut held, store.read().unwrap())),
            1 => audit(&job.store().read_at(&held.token()).unwrap()),
            2 => std::mem::replace(&mut store, job.store()).close().unwrap(),
            3 => assert!(!store.check().unwrap().rolled_back),
            #[cfg(unix)]
            4 => {
                let child = crate::unix::fork(|| {
                    transfer(&store, "child");
                    audit(&held);
                });
                child.finish();
            }
            5 if job.role != "reader" => move_tag(&store, &job.role),
            6 => {
                if let Some(tagged) = read_tag(&store, ROLES[below(3) as usize]) {
                    audit(&std::mem::replace(&mut held, tagged));
                }
            }
            7 if job.role != "reader" => {
                if let Some(tagged) = read_tag(&store, ROLES[below(3) as usize]) {
                    restore(&store, &tagged);
                }
            }
            _ => {}
        }
    }
}

#[test]
fn the_accounts_always_balance_and_no_acknowledged_commit_is_lost() {
    let this = the_accounts_always_balance_and_no_acknowledged_commit_is_lost;
    if let Some(job) = Job::given() {
        return work(&job);
    }
    let scene = Scene::new();
    let store = scene.store();
    let mut txn = store.write().unwrap();
    (0..ACCOUNTS).for_each(|account| add(&mut txn, account, 0));
    txn.commit().unwrap();

    let usual = if cfg!(windows) { 20 } else { 100 };
    let kills = if std::env::var_os("CHUNKWELL_LONG").is_some() { 2000 } else { usual };
    let mut workers = ROLES.map(|role| Worker::spawn(this, role, &scene.path));
    for _ in 0..kills {
        if cfg!(windows) {
            workers.iter_mut().for_each(Worker::resume);
        }
        let victim = below(ROLES.len() as u64) as usize;
        let (role, worker) = (ROLES[victim], &mut workers[victim]);
        let mut said = (0..=below(8)).map(|_| worker.listen().expect("a worker failed")).last();
        std::thread::sleep(std::time::Duration::from_micros(below(2000)));
        worker.kill();
        said = std::iter::from_fn(|| worker.listen()).last().or(said);
        let acknowledged: u64 = said.unwrap().parse().unwrap();
        let snapshot = scene.store().read().unwrap();
        let count = number(snapshot.get(role).unwrap());
        assert!(
            (acknowledged..=acknowledged + 1).contains(&count),
            "{acknowledged} became {count}"
        );
        audit(&snapshot);
        read_tag(&store, role);
        *worker = Worker::spawn(this, role, &scene.path);
    }
    for worker in &mut workers {
        worker.kill();
        // Its output ends once any child that it forked has ended too.
        while worker.listen().is_some() {}
    }
    let commit = store.check().unwrap().commit;
    println!("{kills} kills, {commit} commits, {} bytes", store.stats().unwrap().file_bytes);
}
