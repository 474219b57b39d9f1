//! DIGEST-MD5's messages: `name=value` or `name="value"`, with commas between.

use std::format;
use std::string::String;
use std::vec::Vec;

use rpc_proto::RpcError;

use crate::security::sasl::mechanism::MAX_TOKEN;
use crate::security::sasl::sasl_failure;

/// The RFC names 12.
const MAX_DIRECTIVES: usize = 32;

pub(super) struct Directives<'a>(Vec<(&'a str, String)>);

impl<'a> Directives<'a> {
    pub(super) fn parse(message: &'a [u8]) -> Result<Self, RpcError> {
        str::from_utf8(message)
            .ok()
            .and_then(Self::read)
            .ok_or_else(|| sasl_failure("malformed DIGEST-MD5 message"))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub(super) fn require(&self, name: &str) -> Result<&str, RpcError> {
        self.get(name).ok_or_else(|| sasl_failure(format_args!("the DIGEST-MD5 message has no {name}")))
    }

    /// Whether the list called `name`, which is `default` when absent, holds `item`.
    pub(super) fn lists(&self, name: &str, default: &str, item: &str) -> bool {
        self.get(name).unwrap_or(default).split(',').any(|own| own.trim().eq_ignore_ascii_case(item))
    }

    pub(super) fn max_buffer(&self) -> Result<usize, RpcError> {
        self.get("maxbuf")
            .map_or(Ok(MAX_TOKEN), str::parse)
            .map_err(|_| sasl_failure("maxbuf is not a number"))
    }

    fn read(mut rest: &'a str) -> Option<Self> {
        let mut all = Self(Vec::new());
        loop {
            rest = rest.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
            if rest.is_empty() {
                return Some(all);
            }
            let (name, value) = rest.split_once('=')?;
            let (name, (value, after)) = (name.trim_end(), read_value(value.trim_start())?);
            // A challenge may offer several realms, of which the first is taken.
            if all.0.len() == MAX_DIRECTIVES || (all.get(name).is_some() && name != "realm") {
                return None;
            }
            all.0.push((name, value));
            rest = after;
        }
    }
}

/// The value at the start of `text`, and what follows it.
fn read_value(text: &str) -> Option<(String, &str)> {
    let Some(inside) = text.strip_prefix('"') else {
        let (value, rest) = text.split_once(',').unwrap_or((text, ""));
        return Some((value.trim_end().into(), rest));
    };
    let (mut value, mut chars) = (String::new(), inside.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next()?),
            c => value.push(c),
        }
    }
}

pub(super) fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_values_keep_commas_quotes_and_backslashes() {
        let text = format!(" A = 1 ,, b={},c=\"\"", quoted(r#"x,"y"\z"#));
        let read = Directives::parse(text.as_bytes()).unwrap();
        assert_eq!(
            ["a", "b", "c", "d"].map(|name| read.get(name)),
            [Some("1"), Some(r#"x,"y"\z"#), Some(""), None]
        );
    }

    #[test]
    fn malformed_and_repeated_directives_are_refused() {
        let many: String = (0..=MAX_DIRECTIVES).map(|n| format!("a{n}=1,")).collect();
        for text in
            [&b"nonce"[..], b"a=\"open", b"a=\"\\", b"qop=auth,QOP=auth-conf", b"a=\xff", many.as_bytes()]
        {
            assert!(Directives::parse(text).is_err(), "{text:?}");
        }
    }
}
