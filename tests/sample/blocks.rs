//! Whole blocks dealt to ranks.

use std::collections::BTreeSet;

use chunkwell::sample::{Sampler, Shuffle};
use proptest::prelude::*;

proptest! {
    #[test]
    fn each_block_goes_to_one_rank_in_every_epoch(
        len in 0..200u64, size in 1..20u64, ranks in 1..6u64, seed: u64, taken in 0..60u64,
        shuffle in prop::sample::select(&[Shuffle::None, Shuffle::Full, Shuffle::Blocks { size: 4, window: 2 }][..]),
    ) {
        let sampler = Sampler::new(len).seed(seed).shuffle(shuffle).split_blocks(size);
        let shares = |sampler: Sampler| -> Vec<Vec<u64>> {
            (0..ranks).map(|rank| sampler.shard(rank, ranks).unwrap().iter().collect()).collect()
        };
        let blocks = |share: &Vec<u64>| share.iter().map(|sample| sample / size).collect::<BTreeSet<_>>();
        let exact = shares(sampler.pad(false));
        let mut all = exact.concat();
        all.sort_unstable();
        prop_assert!(all.into_iter().eq(0..len));
        prop_assert_eq!(exact.iter().map(|share| blocks(share).len() as u64).sum::<u64>(), len.div_ceil(size));
        prop_assert!(shares(sampler.pad(false).epoch(9)).iter().map(blocks).eq(exact.iter().map(blocks)));

        let lengths: BTreeSet<_> = exact.iter().map(Vec::len).collect();
        let (shortest, longest) = (*lengths.first().unwrap(), *lengths.last().unwrap());
        prop_assert!(longest - shortest <= size as usize);
        for ((own, padded), cut) in exact.iter().zip(shares(sampler)).zip(shares(sampler.drop_last(true))) {
            prop_assert!(own.iter().cycle().take(longest).eq(&padded));
            prop_assert_eq!(&own[..shortest], cut);
        }

        let position = sampler.shard(ranks - 1, ranks).unwrap().position_after(taken);
        for (whole, rest) in shares(sampler).iter().zip(shares(sampler.resume(position))) {
            prop_assert!(whole.iter().skip(taken as usize).eq(&rest));
        }
    }
}

#[test]
fn the_order_of_dealt_blocks_never_changes() {
    let sampler = Sampler::new(22).seed(7).epoch(1).split_blocks(4);
    let sampler = sampler.shuffle(Shuffle::Blocks { size: 4, window: 2 });
    let shares = [0, 1].map(|rank| Vec::from_iter(sampler.shard(rank, 2).unwrap()));
    assert_eq!(
        shares,
        [[11, 19, 8, 17, 18, 10, 16, 9, 1, 0, 2, 3], [5, 13, 7, 15, 6, 14, 12, 4, 21, 20, 5, 13]]
    );
}
