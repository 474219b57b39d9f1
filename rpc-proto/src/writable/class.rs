//! Java's class names, and the hashes that it makes of them.

/// A Java class: a plain one, or an array of one.
#[derive(Clone, Copy, Debug)]
pub struct Class {
    name: &'static str,
    dimensions: usize,
}

impl Class {
    /// The class or primitive type with this full name.
    pub const fn named(name: &'static str) -> Self {
        Self { name, dimensions: 0 }
    }

    /// An array of this class.
    pub const fn array(self) -> Self {
        Self { dimensions: self.dimensions + 1, ..self }
    }

    pub(super) fn element(self) -> Option<Self> {
        Some(Self { dimensions: self.dimensions.checked_sub(1)?, ..self })
    }

    /// The name as `Class.getName` gives it, in pieces.
    #[inline]
    pub(super) const fn pieces(self) -> [&'static [u8]; 4] {
        let name = self.name.as_bytes();
        let brackets = [b'['; 255].as_slice().split_at(self.dimensions).0;
        let code: &[u8] = match name {
            _ if self.dimensions == 0 => return [b"", b"", name, b""],
            b"boolean" => b"Z",
            b"byte" => b"B",
            b"char" => b"C",
            b"short" => b"S",
            b"int" => b"I",
            b"long" => b"J",
            b"float" => b"F",
            b"double" => b"D",
            _ => return [brackets, b"L", name, b";"],
        };
        [brackets, code, b"", b""]
    }

    #[inline]
    pub(super) fn is(self, name: &[u8]) -> bool {
        if self.dimensions == 0 {
            return self.name.as_bytes() == name;
        }
        // Comparing no bytes at an empty slice's address costs some processors a fault.
        self.pieces()
            .iter()
            .filter(|piece| !piece.is_empty())
            .try_fold(name, |rest, piece| rest.strip_prefix(*piece))
            .is_some_and(<[u8]>::is_empty)
    }

    const fn hash(self) -> i32 {
        let [a, b, c, d] = self.pieces();
        hash(hash(hash(hash(0, a), b), c), d)
    }
}

/// Whether two lists of parameters are the same to Java.
pub const fn same_classes(mut ours: &[Class], mut theirs: &[Class]) -> bool {
    while let ([a, our_rest @ ..], [b, their_rest @ ..]) = (ours, theirs) {
        if a.hash() != b.hash() {
            return false;
        }
        (ours, theirs) = (our_rest, their_rest);
    }
    ours.len() == theirs.len()
}

/// Continues Java's `String.hashCode`, which runs over UTF-16 units, through the UTF-8 in `text`.
const fn hash(mut hash: i32, mut text: &[u8]) -> i32 {
    while let [first, ..] = *text {
        let width = if first < 0x80 { 1 } else { first.leading_ones() as usize };
        let (bytes, rest) = text.split_at(width);
        let mut code = if width == 1 { first } else { first & (0x7f >> width) } as i32;
        let mut at = 1;
        while at < width {
            code = code << 6 | (bytes[at] & 0x3f) as i32;
            at += 1;
        }
        if code > 0xffff {
            hash = hash.wrapping_mul(31).wrapping_add(0xd7c0 + (code >> 10));
            code = 0xdc00 | code & 0x3ff;
        }
        hash = hash.wrapping_mul(31).wrapping_add(code);
        text = rest;
    }
    hash
}

/// Java's fingerprint of a method.
pub const fn fingerprint(name: &str, result: Class, mut parameters: &[Class]) -> i32 {
    let mut fingerprint = hash(0, name.as_bytes()).wrapping_add(result.hash().wrapping_mul(31));
    while let [parameter, rest @ ..] = parameters {
        fingerprint = fingerprint.wrapping_mul(31) ^ parameter.hash();
        parameters = rest;
    }
    fingerprint
}

/// Java's hash of a Writable protocol with these fingerprints, to which it adds the two methods that
/// every such protocol inherits.
pub const fn methods_hash<const N: usize>(fingerprints: [i32; N]) -> i32 {
    const STRING: Class = Class::named("java.lang.String");
    const LONG: Class = Class::named("long");
    const SIGNATURE: Class = Class::named("org.apache.hadoop.ipc.ProtocolSignature");
    let inherited = [
        fingerprint("getProtocolVersion", LONG, &[STRING, LONG]),
        fingerprint("getProtocolSignature", SIGNATURE, &[STRING, LONG, Class::named("int")]),
    ];
    // Folds in ascending order, by finding the next larger one each time.
    let (mut hash, mut last) = (1i32, i64::MIN);
    loop {
        let (mut next, mut at) = (i64::MAX, 0);
        while at < N + 2 {
            let candidate = if at < N { fingerprints[at] } else { inherited[at - N] } as i64;
            if last < candidate && candidate < next {
                next = candidate;
            }
            at += 1;
        }
        if next == i64::MAX {
            return hash;
        }
        (hash, last) = (hash.wrapping_mul(31).wrapping_add(next as i32), next);
    }
}
