//! TLS, bearer tokens, SASL and authorization: the layers alone, and then over sockets.

mod certificates;
mod default_user;
mod defaults;
mod environment;
mod fixture;
mod java;
#[cfg(feature = "kerberos")]
mod kerberos;
mod layers;
mod named_user;
mod proxy_users;
mod ready_configs;
mod refusals;
mod rotation;
mod users;
mod wiretap;
