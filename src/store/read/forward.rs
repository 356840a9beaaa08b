//! The read calls of a table, for the types that hold one.

/// Gives a type that has `as_table` all the read calls of a [`Table`].
macro_rules! forward_reads {
    ($type:ty) => {
        const _: () = {
            use $crate::{Cursor, Iter, KeyRange, Keys, Result, Value};
            impl $type {
                $crate::store::read::forward_reads! {
                    @calls
                    len[]() -> u64;
                    is_empty[]() -> bool;
                    get[](key: impl AsRef<[u8]>) -> Result<Option<&[u8]>>;
                    get_many[K](keys: &[K]) -> Result<Vec<Option<&[u8]>>>;
                    get_part[](key: impl AsRef<[u8]>, range: std::ops::Range<u64>) -> Result<Option<&[u8]>>;
                    get_into[](key: impl AsRef<[u8]>, out: &mut Vec<u8>) -> Result<bool>;
                    get_many_into[K](keys: &[K], outs: &mut [Vec<u8>]) -> Result<Vec<bool>>;
                    contains[](key: impl AsRef<[u8]>) -> Result<bool>;
                    value_len[](key: impl AsRef<[u8]>) -> Result<Option<u64>>;
                    nth[](index: u64) -> Result<Option<(&[u8], &[u8])>>;
                    nth_many[](indices: &[u64]) -> Result<Vec<Option<(&[u8], &[u8])>>>;
                    rank[](key: impl AsRef<[u8]>) -> Result<u64>;
                    prefetch[K](keys: &[K]) -> Result<()>;
                    find[](key: impl AsRef<[u8]>) -> Result<Option<Value<'_>>>;
                    find_many[K](keys: &[K]) -> Result<Vec<Option<Value<'_>>>>;
                    find_nth[](index: u64) -> Result<Option<Value<'_>>>;
                    find_nth_many[](indices: &[u64]) -> Result<Vec<Option<Value<'_>>>>;
                    iter[]() -> Iter<'_>;
                    range[](range: impl KeyRange) -> Iter<'_>;
                    prefix[](prefix: impl AsRef<[u8]>) -> Iter<'_>;
                    keys[]() -> Keys<'_>;
                    cursor[]() -> Cursor<'_>;
                }
            }

            impl<'i> IntoIterator for &'i $type {
                type Item = Result<(&'i [u8], &'i [u8])>;
                type IntoIter = Iter<'i>;

                fn into_iter(self) -> Iter<'i> {
                    self.iter()
                }
            }
        };
    };
    (@calls $($name:ident[$($key:ident)?]($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {$(
        #[doc = concat!("See [`Table::", stringify!($name), "`](crate::Table::", stringify!($name), ").")]
        #[inline]
        pub fn $name<$($key: AsRef<[u8]>)?>(&self, $($argument: $kind),*) -> $result {
            self.as_table().$name($($argument),*)
        }
    )*};
}

pub(crate) use forward_reads;
