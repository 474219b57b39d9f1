//! The security layers, as pairs joined in memory.

#[cfg(feature = "kerberos")]
mod kerberos;
mod pair;
mod sasl;
mod tls;
mod token_file;
