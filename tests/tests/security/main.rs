//! TLS, bearer tokens, SASL and authorization: the layers alone, and then over sockets.

mod defaults;
mod environment;
mod fixture;
mod java;
#[cfg(feature = "kerberos")]
mod kerberos;
mod layers;
mod refusals;
mod users;
mod wiretap;
