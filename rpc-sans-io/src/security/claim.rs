//! The names that a client puts in its hello.

use rpc_proto::wire::Dialect;
use rpc_proto::{Escaped, Proof, RpcError};

use super::Identity;
use super::errors::{another_users_credential, denied};

/// The name of a client that has none, where a name is required.
pub(super) const ANONYMOUS: &str = "anonymous";

/// `name`, unless it is missing, empty or only white space.
pub(super) fn non_blank(name: Option<&str>) -> Option<&str> {
    name.filter(|name| !name.trim().is_empty())
}

/// Whom a connection's calls are for.
#[derive(Clone, Copy)]
pub(crate) struct Claim<'a> {
    pub(crate) user: Option<&'a str>,
    /// If present, `user` is a proxy user. It is blank when the client has no name of its own.
    pub(crate) real_user: Option<&'a str>,
    /// Whether the program named `user`, so that a credential must be that user's.
    pub(crate) requires_user: bool,
}

impl Claim<'_> {
    /// The names to send, or an error if a server could run the calls as somebody else. `by_sasl` is whom
    /// a SASL handshake has proven the client to be.
    pub(crate) fn for_hello(self, wire: Dialect, by_sasl: Option<&Identity>) -> Result<Self, RpcError> {
        if self.real_user.is_none() {
            let user = match (by_sasl, wire) {
                (Some(own), _) if self.requires_user => return self.beside(own),
                // After SASL, Java takes any name but the proven one for a proxy user's.
                (Some(_), _) => None,
                // A NameNode runs a call with no name as its superuser, and hangs up on an empty name.
                (None, Dialect::Hadoop) => non_blank(self.user).or(Some(ANONYMOUS)),
                (None, _) => non_blank(self.user),
            };
            return Ok(Self { user, ..self });
        }
        let Some(user) = non_blank(self.user) else {
            return Err(denied(match self.user {
                Some(_) => "cannot impersonate a blank name: give `with_proxy_user` a user's name",
                None => {
                    "a client with credentials forwards only a proven user: give its server authentication, \
                     or vouch for the name with `with_proxy_user` after `forwarding`"
                }
            }));
        };
        match by_sasl {
            None => Ok(Self {
                user: Some(user),
                real_user: non_blank(self.real_user).or(Some(ANONYMOUS)),
                ..self
            }),
            // Java would skip its proxy user rules, and give the call all of this client's rights.
            Some(own) if own.proof == Proof::Kerberos && own.name == user => Err(denied(format_args!(
                "cannot impersonate {}, the client's own principal: call without a proxy user",
                Escaped(user)
            ))),
            Some(_) => Ok(Self { user: Some(user), real_user: None, ..self }),
        }
    }

    /// What to send for a user whom the program named, after SASL has proven the client to be `own`.
    fn beside(self, own: &Identity) -> Result<Self, RpcError> {
        let user = self.user.unwrap_or_default();
        // Only the server knows whom a token of an unknown kind names. It refuses any other name, in Java too.
        if own.name.is_empty() && own.proof == Proof::HadoopToken && non_blank(self.user).is_some() {
            return Ok(self);
        }
        let without_realm = own.name.rsplit_once('@').map(|(name, _)| name);
        if non_blank(self.user).is_some() && (own.name == user || without_realm == Some(user)) {
            return Ok(Self { user: None, real_user: None, requires_user: false });
        }
        Err(another_users_credential(user, &own.name))
    }
}
