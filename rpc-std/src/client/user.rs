//! Whom a client calls as when its program names nobody.

use std::env::{self, VarError};

use rpc_sans_io::pool::Options;
use rpc_sans_io::wire::Dialect;
use rpc_sans_io::{ErrorKind, Outcome, RpcError};

const USER_NAME: &str = "HADOOP_USER_NAME";
const PROXY_USER: &str = "HADOOP_PROXY_USER";

/// Sets the user from the environment. On Hadoop's wire it is the one that Java's `UserGroupInformation`
/// logs in, which prefers the account's name to `USER`.
pub(super) fn set_default(options: &mut Options, wire: Dialect) -> Result<(), RpcError> {
    options.is_user_default = true;
    let by_shell = || ["USER", "USERNAME"].into_iter().find_map(optional);
    if wire != Dialect::Hadoop {
        options.user = optional(USER_NAME).or_else(by_shell).or_else(account_name).map(Into::into);
        return Ok(());
    }
    // A credential names the user, so a bad value in this variable then misleads nobody.
    let named = if options.has_credentials { optional(USER_NAME) } else { checked(USER_NAME)? };
    options.user = named.or_else(account_name).or_else(by_shell).map(Into::into);
    if let Some(proxy_user) = checked(PROXY_USER)? {
        options.set_proxy_user(Some(&proxy_user));
    }
    Ok(())
}

/// The name in `variable`, if it holds one.
fn optional(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|name| !name.trim().is_empty())
}

/// Like [`optional`], but a variable that is set must hold a name. Skipping it would run the calls as a user
/// who may have more rights than the one that was meant.
fn checked(variable: &str) -> Result<Option<String>, RpcError> {
    match optional(variable) {
        None if env::var(variable) != Err(VarError::NotPresent) => {
            Err(RpcError::new(ErrorKind::Unauthenticated, Outcome::NotRun).because(format_args!(
                "{variable} is blank or not UTF-8: unset it, or set it to a user's name"
            )))
        }
        name => Ok(name),
    }
}

/// The login name of the account that runs this process.
#[cfg(unix)]
fn account_name() -> Option<String> {
    use nix::unistd::{Uid, User};

    Some(User::from_uid(Uid::current()).ok()??.name)
}

#[cfg(not(unix))]
fn account_name() -> Option<String> {
    optional("USERNAME")
}
