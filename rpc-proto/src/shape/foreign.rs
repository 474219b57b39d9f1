//! The layouts of other crates' types, as their serde implementations write them to a binary format.
#![allow(unused_imports, reason = "each crate is behind a feature")]

use super::named;
use super::standard::layouts;

#[cfg(feature = "bytes")]
layouts! {
    [] bytes::Bytes => <[u8]>::TYPE;
    [] bytes::BytesMut => <[u8]>::TYPE;
}

#[cfg(feature = "uuid")]
layouts! {
    [] uuid::Uuid => named!("Uuid", <[u8]>::TYPE);
}

#[cfg(feature = "chrono")]
layouts! {
    [Zone: chrono::TimeZone] chrono::DateTime<Zone> => named!("DateTime", str::TYPE);
    [] chrono::NaiveDate => named!("NaiveDate", str::TYPE);
    [] chrono::NaiveTime => named!("NaiveTime", str::TYPE);
    [] chrono::NaiveDateTime => named!("NaiveDateTime", str::TYPE);
    [] chrono::TimeDelta => named!("TimeDelta", <(i64, i32)>::TYPE);
}

#[cfg(feature = "time")]
layouts! {
    [] time::Date => named!("Date", <(i32, u16)>::TYPE);
    [] time::Time => named!("Time", <(u8, u8, u8, u32)>::TYPE);
    [] time::UtcOffset => named!("UtcOffset", <(i8, i8, i8)>::TYPE);
    [] time::PrimitiveDateTime => named!("PrimitiveDateTime", <(i32, u16, u8, u8, u8, u32)>::TYPE);
    [] time::UtcDateTime => named!("UtcDateTime", <(i32, u16, u8, u8, u8, u32)>::TYPE);
    [] time::OffsetDateTime => named!("OffsetDateTime", <(i32, u16, u8, u8, u8, u32, i8, i8, i8)>::TYPE);
    [] time::Duration => named!("SignedDuration", <(i64, i32)>::TYPE);
}

#[cfg(feature = "jiff")]
layouts! {
    [] jiff::Timestamp => named!("Timestamp", str::TYPE);
    [] jiff::ZonedDateTime => named!("ZonedDateTime", str::TYPE);
    [] jiff::Span => named!("Span", str::TYPE);
    [] jiff::SignedDuration => named!("SignedDuration", str::TYPE);
    [] jiff::civil::Date => named!("Date", str::TYPE);
    [] jiff::civil::Time => named!("Time", str::TYPE);
    [] jiff::civil::DateTime => named!("DateTime", str::TYPE);
}
