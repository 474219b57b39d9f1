//! Random types, changes and values. Each field and variant has an id that survives every change, so the model knows
//! what a value should become without matching names as the planner does.

use std::collections::BTreeMap;

use fastrand::Rng;
use rpc_sans_io::body::encode;
use rpc_sans_io::schema::{Member, Type};
use rpc_sans_io::shape::Scalar;
use rpc_sans_io::wire::Buffer;

#[derive(Clone, Debug)]
pub(crate) enum Ty {
    /// An index in `INTEGERS`.
    Integer(usize),
    Float,
    Text,
    Option(Box<Ty>),
    Seq(Box<Ty>),
    Map(Box<Ty>, Box<Ty>),
    Pair(Box<[Ty; 2]>),
    Struct(Vec<Part>),
    Enum(Vec<Part>),
    /// A sequence of the whole type.
    Children,
}

/// A field or a variant.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    id: u64,
    /// The present name is the last.
    names: Vec<u64>,
    ty: Ty,
    has_default: bool,
    is_hint: bool,
    is_other: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Integer(i128),
    Float(f32),
    Text(String),
    Option(Option<Box<Value>>),
    /// A sequence, a pair, or a map's keys and values in turn.
    List(Vec<Value>),
    Struct(BTreeMap<u64, Value>),
    Variant(u64, Box<Value>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Request,
    Reply,
    Key,
}

const INTEGERS: [(Scalar, i128, i128); 10] = [
    (Scalar::U8, 0, u8::MAX as i128),
    (Scalar::U16, 0, u16::MAX as i128),
    (Scalar::U32, 0, u32::MAX as i128),
    (Scalar::U64, 0, u64::MAX as i128),
    (Scalar::U128, 0, i128::MAX),
    (Scalar::I8, i8::MIN as i128, i8::MAX as i128),
    (Scalar::I16, i16::MIN as i128, i16::MAX as i128),
    (Scalar::I32, i32::MIN as i128, i32::MAX as i128),
    (Scalar::I64, i64::MIN as i128, i64::MAX as i128),
    (Scalar::I128, i128::MIN, i128::MAX),
];

impl Part {
    fn new(rng: &mut Rng, ty: Ty) -> Self {
        let id = rng.u64(..);
        Self { id, names: vec![id], ty, has_default: rng.bool(), is_hint: rng.u8(..5) == 0, is_other: false }
    }

    fn default(&self) -> Option<Value> {
        self.has_default.then(|| self.ty.value(&mut Rng::with_seed(self.id), &Ty::Children, 0))
    }
}

impl Ty {
    pub(crate) fn random_struct(rng: &mut Rng, depth: u8) -> Self {
        Self::Struct(Self::random_parts(rng, 0, depth))
    }

    fn random_parts(rng: &mut Rng, least: usize, depth: u8) -> Vec<Part> {
        let count = rng.usize(least..5);
        let mut part = || {
            let ty = Self::random(rng, depth);
            Part::new(rng, ty)
        };
        (0..count).map(|_| part()).collect()
    }

    fn random(rng: &mut Rng, depth: u8) -> Self {
        let kind = rng.u8(..if depth == 0 { 5 } else { 13 });
        let mut inner = || Self::random(rng, depth - 1);
        match kind {
            0..=1 => Self::Integer(rng.usize(..INTEGERS.len())),
            2 => Self::Float,
            3 => Self::Text,
            4 => Self::Children,
            5 => match inner() {
                option @ Self::Option(_) => option,
                plain => Self::Option(plain.into()),
            },
            6 => Self::Seq(inner().into()),
            7 => Self::Map(inner().into(), inner().into()),
            8 => Self::Pair([inner(), inner()].into()),
            9..=10 => Self::random_struct(rng, depth - 1),
            _ => Self::Enum(Self::random_parts(rng, 1, depth - 1)),
        }
    }

    /// Makes permitted changes throughout.
    pub(crate) fn change(&mut self, rng: &mut Rng) {
        match self {
            Self::Integer(index) if rng.u8(..4) == 0 => *index = rng.usize(..INTEGERS.len()),
            Self::Option(inner) | Self::Seq(inner) => inner.change(rng),
            Self::Map(key, value) => [key, value].into_iter().for_each(|ty| ty.change(rng)),
            Self::Pair(pair) => pair.iter_mut().for_each(|ty| ty.change(rng)),
            Self::Struct(fields) => {
                fields.retain(|field| !field.has_default || rng.u8(..6) > 0);
                Self::change_parts(fields, rng);
            }
            Self::Enum(variants) => {
                if variants.len() > 1 && rng.u8(..5) == 0 {
                    variants.swap_remove(rng.usize(..variants.len()));
                }
                Self::change_parts(variants, rng);
                if rng.u8(..3) == 0 {
                    variants.push(Part { is_other: true, ..Part::new(rng, Self::Struct(Vec::new())) });
                }
            }
            _ => {}
        }
    }

    fn change_parts(parts: &mut Vec<Part>, rng: &mut Rng) {
        for part in parts.iter_mut() {
            part.ty.change(rng);
            match (rng.u8(..10), part.ty.clone()) {
                (0, Self::Option(inner)) => part.ty = *inner,
                (0, plain) => part.ty = Self::Option(plain.into()),
                (1, _) => part.names.push(rng.u64(..)),
                _ => {}
            }
        }
        while rng.u8(..3) == 0 {
            let (ty, at) = (Self::random(rng, 1), rng.usize(..=parts.len()));
            parts.insert(at, Part { has_default: true, ..Part::new(rng, ty) });
        }
        if rng.u8(..3) == 0 {
            rng.shuffle(parts);
        }
    }

    /// A random value. `root` is the whole type, which nests `levels` times more.
    pub(crate) fn value(&self, rng: &mut Rng, root: &Self, levels: u8) -> Value {
        let count = rng.usize(..3);
        let mut list = |types: &[&Self], count, levels| {
            Value::List(types.repeat(count).iter().map(|ty| ty.value(rng, root, levels)).collect())
        };
        match self {
            Self::Seq(element) => list(&[element], count, levels),
            Self::Map(key, value) => list(&[key, value], count, levels),
            Self::Pair(pair) => list(&[&pair[0], &pair[1]], 1, levels),
            Self::Children => list(&[root], count.min(levels.into()), levels.saturating_sub(1)),
            &Self::Integer(index) => {
                let (_, min, max) = INTEGERS[index];
                Value::Integer(match rng.u8(..12) {
                    0 => min,
                    1 => max,
                    2 => rng.i128(min..=max) >> rng.u8(..127),
                    _ => rng.i128(..128).rem_euclid(128),
                })
            }
            Self::Float => Value::Float(rng.f32()),
            Self::Text => Value::Text("é".repeat(rng.usize(..80))),
            Self::Option(inner) => {
                Value::Option((rng.u8(..5) > 0).then(|| inner.value(rng, root, levels).into()))
            }
            Self::Struct(fields) => {
                let mut value = |field: &Part| {
                    field
                        .default()
                        .filter(|_| rng.u8(..3) > 0)
                        .unwrap_or_else(|| field.ty.value(rng, root, levels))
                };
                Value::Struct(fields.iter().map(|field| (field.id, value(field))).collect())
            }
            Self::Enum(variants) => {
                let variant = &variants[rng.usize(..variants.len())];
                Value::Variant(variant.id, variant.ty.value(rng, root, levels).into())
            }
        }
    }

    pub(crate) fn encode(&self, value: &Value, root: &Self, out: &mut Vec<u8>) {
        let mut list = |types: &[&Self], values: &[Value], is_counted: bool| {
            if is_counted {
                out.writer().varint((values.len() / types.len()) as u64);
            }
            types.iter().cycle().zip(values).for_each(|(ty, value)| ty.encode(value, root, out));
        };
        match (self, value) {
            (Self::Seq(element), Value::List(values)) => list(&[element], values, true),
            (Self::Map(key, value), Value::List(values)) => list(&[key, value], values, true),
            (Self::Pair(pair), Value::List(values)) => list(&[&pair[0], &pair[1]], values, false),
            (Self::Children, Value::List(values)) => list(&[root], values, true),
            (Self::Integer(0 | 5), Value::Integer(number)) => out.push(*number as u8),
            (Self::Integer(1..5), Value::Integer(number)) => {
                encode(&(*number as u128), &mut out.writer()).unwrap()
            }
            (Self::Integer(_), Value::Integer(number)) => encode(number, &mut out.writer()).unwrap(),
            (Self::Float, Value::Float(float)) => out.extend(float.to_le_bytes()),
            (Self::Text, Value::Text(text)) => out.writer().delimited(text.as_bytes()),
            (Self::Option(inner), Value::Option(value)) => {
                out.push(value.is_some().into());
                value.iter().for_each(|value| inner.encode(value, root, out));
            }
            (Self::Struct(fields), Value::Struct(values)) => {
                fields.iter().for_each(|field| field.ty.encode(&values[&field.id], root, out))
            }
            (Self::Enum(variants), Value::Variant(id, content)) => {
                let index = variants.iter().position(|variant| variant.id == *id).unwrap();
                out.writer().varint(index as u64);
                variants[index].ty.encode(content, root, out);
            }
            _ => panic!("{value:?} is no {self:?}"),
        }
    }

    /// The description of this type, in which the whole type is the first definition.
    pub(crate) fn describe(&self) -> Type {
        let member = |part: &Part, ty| {
            let names: Vec<_> = part.names.iter().map(u64::to_string).collect();
            let (name, aliases) = names.split_last().unwrap();
            let default = part.default().map(|value| {
                let mut bytes = Vec::new();
                part.ty.encode(&value, &Self::Children, &mut bytes);
                bytes
            });
            Member {
                aliases: aliases.into(),
                default,
                is_hint: part.is_hint,
                is_other: part.is_other,
                ..Member::new(name, ty)
            }
        };
        let content = |it: &Part| Type::Tuple(if it.is_other { Vec::new() } else { vec![it.ty.describe()] });
        match self {
            Self::Integer(index) => Type::Scalar(INTEGERS[*index].0),
            Self::Float => Type::Scalar(Scalar::F32),
            Self::Text => Type::Scalar(Scalar::String),
            Self::Option(inner) => Type::Option(inner.describe().into()),
            Self::Seq(element) => Type::Seq(element.describe().into()),
            Self::Map(key, value) => Type::Map(key.describe().into(), value.describe().into()),
            Self::Pair(pair) => Type::Tuple(pair.iter().map(Self::describe).collect()),
            Self::Struct(fields) => {
                Type::Struct(fields.iter().map(|it| member(it, it.ty.describe())).collect())
            }
            Self::Enum(variants) => Type::Enum(variants.iter().map(|it| member(it, content(it))).collect()),
            Self::Children => Type::Seq(Type::Named(0).into()),
        }
    }
}

/// What a value of `from` means in `to` by the documented rules, or `None` if it must be refused. `roots` are the
/// writer's and the reader's whole types.
pub(crate) fn expected(value: &Value, from: &Ty, to: &Ty, roots: [&Ty; 2], place: Place) -> Option<Value> {
    let inner = |value, from, to| expected(value, from, to, roots, place);
    let list = |values: &[Value], types: &[(&Ty, &Ty, Place)]| {
        let convert = |(value, &(from, to, place))| expected(value, from, to, roots, place);
        values.iter().zip(types.iter().cycle()).map(convert).collect::<Option<_>>().map(Value::List)
    };
    let some = |value: Value| Value::Option(Some(value.into()));
    match (value, from, to) {
        (Value::Option(None), _, Ty::Option(_)) => Some(value.clone()),
        (Value::Option(None), ..) => None,
        (Value::Option(Some(value)), Ty::Option(from), _) => inner(value, from, to),
        (_, _, Ty::Option(to)) => inner(value, from, to).map(some),
        (Value::Integer(number), _, &Ty::Integer(index)) => {
            (INTEGERS[index].1..=INTEGERS[index].2).contains(number).then(|| value.clone())
        }
        (Value::Float(_) | Value::Text(_), ..) => Some(value.clone()),
        (Value::List(values), Ty::Seq(from), Ty::Seq(to)) => list(values, &[(from, to, place)]),
        (Value::List(values), Ty::Children, _) => list(values, &[(roots[0], roots[1], place)]),
        (Value::List(values), Ty::Pair(from), Ty::Pair(to)) => {
            list(values, &[(&from[0], &to[0], place), (&from[1], &to[1], place)])
        }
        (Value::List(values), Ty::Map(from_key, from), Ty::Map(to_key, to)) => {
            list(values, &[(from_key, to_key, Place::Key), (from, to, place)])
        }
        (Value::Struct(values), Ty::Struct(from), Ty::Struct(to)) => {
            let may_go = |field: &Part| {
                place == Place::Reply
                    || place == Place::Request && field.is_hint
                    || field.default().as_ref() == Some(&values[&field.id])
            };
            from.iter().all(|field| find(to, field.id).is_some() || may_go(field)).then_some(())?;
            let convert = |field: &Part| match find(from, field.id) {
                Some(written) => expected(&values[&field.id], &written.ty, &field.ty, roots, place),
                None => field.default(),
            };
            to.iter().map(|field| Some((field.id, convert(field)?))).collect::<Option<_>>().map(Value::Struct)
        }
        (Value::Variant(id, content), Ty::Enum(from), Ty::Enum(to)) => match find(to, *id) {
            Some(variant) => {
                Some(Value::Variant(*id, inner(content, &find(from, *id)?.ty, &variant.ty)?.into()))
            }
            None => {
                let other = to.iter().find(|variant| variant.is_other && place != Place::Key)?;
                Some(Value::Variant(other.id, Value::Struct(BTreeMap::new()).into()))
            }
        },
        _ => panic!("no permitted change makes {to:?} of {from:?}"),
    }
}

fn find(parts: &[Part], id: u64) -> Option<&Part> {
    parts.iter().find(|part| part.id == id)
}
