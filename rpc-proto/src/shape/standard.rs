//! The layouts of the standard library's and heapless's types, as their serde implementations write them.

use core::marker::PhantomData;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use core::num::{NonZero, Saturating, Wrapping};
use core::ops::{Bound, Range, RangeFrom, RangeInclusive, RangeTo};

use super::{Member, Message, Scalar, Type, named};

/// Each line is `[generic parameters] type => layout;`.
macro_rules! layouts {
    ($([$($generics:tt)*] $ty:ty => $layout:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $crate::shape::Message for $ty {
            const TYPE: &'static $crate::shape::Type = $layout;
        }
    )*};
}
pub(super) use layouts;

macro_rules! integers {
    ($($ty:ty => $scalar:ident),*) => {
        layouts! { $([] $ty => &Type::Scalar(Scalar::$scalar); [] NonZero<$ty> => <$ty>::TYPE;)* }
    };
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        layouts! {
            [$first: Message, $($rest: Message),*] ($first, $($rest),*) => &Type::Tuple(&[$first::TYPE, $($rest::TYPE),*]);
        }
        tuples!($($rest)*);
    };
}

macro_rules! record {
    ($name:literal { $($field:ident: $ty:ty),* }) => {
        named!($name, &Type::Struct(const { &[$(Member::new(stringify!($field), <$ty>::TYPE)),*] }))
    };
}

macro_rules! choice {
    ($name:literal { $($variant:ident: $content:expr),* }) => {
        named!($name, &Type::Enum(const { &[$(Member::new(stringify!($variant), const { &$content })),*] }))
    };
}

integers!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, u128 => U128, usize => U64);
integers!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, i128 => I128, isize => I64);
tuples!(A B C D E F G H I J K L M N O P);

layouts! {
    [] bool => &Type::Scalar(Scalar::Bool);
    [] f32 => &Type::Scalar(Scalar::F32);
    [] f64 => &Type::Scalar(Scalar::F64);
    [] char => &Type::Scalar(Scalar::Char);
    [] str => &Type::Scalar(Scalar::String);
    [] () => &Type::Tuple(&[]);
    [T: ?Sized] PhantomData<T> => <()>::TYPE;
    [T: Message + ?Sized] &T => T::TYPE;
    [T: Message] Wrapping<T> => T::TYPE;
    [T: Message] Saturating<T> => T::TYPE;
    [T: Message] core::cmp::Reverse<T> => T::TYPE;
    [T: Message] Option<T> => &Type::Option(T::TYPE);
    [T: Message] [T] => &Type::Seq(T::TYPE);
    [T: Message, const N: usize] [T; N] => &Type::Array(N, T::TYPE);
    [T: Message, E: Message] Result<T, E> =>
        choice!("Result<T, E>" { Ok: Type::Tuple(&[T::TYPE]), Err: Type::Tuple(&[E::TYPE]) });

    [T: Message] Range<T> => record!("Range<T>" { start: T, end: T });
    [T: Message] RangeInclusive<T> => record!("RangeInclusive<T>" { start: T, end: T });
    [T: Message] RangeFrom<T> => record!("RangeFrom<T>" { start: T });
    [T: Message] RangeTo<T> => record!("RangeTo<T>" { end: T });
    [T: Message] Bound<T> => choice!("Bound<T>" {
        Unbounded: Type::Tuple(&[]), Included: Type::Single(T::TYPE), Excluded: Type::Single(T::TYPE)
    });
    [] core::time::Duration => record!("Duration" { secs: u64, nanos: u32 });

    [] Ipv4Addr => record!("Ipv4Addr" { octets: [u8; 4] });
    [] Ipv6Addr => record!("Ipv6Addr" { octets: [u8; 16] });
    [] IpAddr => choice!("IpAddr" { V4: Type::Single(Ipv4Addr::TYPE), V6: Type::Single(Ipv6Addr::TYPE) });
    [] SocketAddrV4 => record!("SocketAddrV4" { ip: Ipv4Addr, port: u16 });
    // serde writes neither of the last two fields, but deployed peers have them in their keys.
    [] SocketAddrV6 => &Type::KeyedAs {
        keyed: record!("SocketAddrV6" { ip: Ipv6Addr, port: u16, flowinfo: u32, scope_id: u32 }),
        actual: Some(const { record!("SocketAddrV6" { ip: Ipv6Addr, port: u16 }) }),
    };
    [] SocketAddr =>
        choice!("SocketAddr" { V4: Type::Single(SocketAddrV4::TYPE), V6: Type::Single(SocketAddrV6::TYPE) });

    [T: Message, L: heapless::LenType, const N: usize] heapless::Vec<T, N, L> => <[T]>::TYPE;
    [T: Message, const N: usize] heapless::Deque<T, N> => <[T]>::TYPE;
    [L: heapless::LenType, const N: usize] heapless::String<N, L> => str::TYPE;
    [K: Message, V: Message, const N: usize] heapless::LinearMap<K, V, N> => &Type::Map(K::TYPE, V::TYPE);
    [K: Message, V: Message, S, const N: usize] heapless::IndexMap<K, V, S, N> => &Type::Map(K::TYPE, V::TYPE);
    [T: Message, S, const N: usize] heapless::IndexSet<T, S, N> => <[T]>::TYPE;

    [] crate::RemoteError => named!("RemoteError", <(&str, &str)>::TYPE);
}

#[cfg(feature = "alloc")]
layouts! {
    [] alloc::string::String => str::TYPE;
    [T: Message + ?Sized] alloc::boxed::Box<T> => T::TYPE;
    [T: Message + alloc::borrow::ToOwned + ?Sized] alloc::borrow::Cow<'_, T> => T::TYPE;
    [T: Message] alloc::vec::Vec<T> => <[T]>::TYPE;
    [T: Message] alloc::collections::VecDeque<T> => <[T]>::TYPE;
    [T: Message] alloc::collections::LinkedList<T> => <[T]>::TYPE;
    [T: Message] alloc::collections::BinaryHeap<T> => <[T]>::TYPE;
    [T: Message] alloc::collections::BTreeSet<T> => <[T]>::TYPE;
    [K: Message, V: Message] alloc::collections::BTreeMap<K, V> => &Type::Map(K::TYPE, V::TYPE);
}

// serde has one feature for both, which does not compile on a target without `Arc`.
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
layouts! {
    [T: Message + ?Sized] alloc::rc::Rc<T> => T::TYPE;
    [T: Message + ?Sized] alloc::sync::Arc<T> => T::TYPE;
}

#[cfg(feature = "std")]
layouts! {
    [] std::path::Path => str::TYPE;
    [] std::path::PathBuf => str::TYPE;
    [] std::time::SystemTime => record!("SystemTime" { secs_since_epoch: u64, nanos_since_epoch: u32 });
    [T: Message, S] std::collections::HashSet<T, S> => <[T]>::TYPE;
    [K: Message, V: Message, S] std::collections::HashMap<K, V, S> => &Type::Map(K::TYPE, V::TYPE);
}
