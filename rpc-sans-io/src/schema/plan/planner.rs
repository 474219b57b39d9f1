//! Compares a writer's type with a reader's, and makes the steps that translate it. `docs/services.md` has the rules.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::Write;

use rpc_proto::shape::Scalar;

use super::matching::pair;
use super::{Action, Arm, Part, Program, Step, at_path};
use crate::schema::translate::range_of;
use crate::schema::view::scalar_name;
use crate::schema::{Member, Type, View};

/// Bounds the time and the memory of one program. It counts about one for each byte that planning allocates.
const MAX_WORK: usize = 32 << 20;
const STEP_WORK: usize = 256;
/// The most findings for one program, and the most of a path's names that one repeats.
const MAX_FINDINGS: usize = 100;
const MAX_PATH: usize = 32;

/// A difference between the types that can make a call fail.
#[derive(Debug)]
pub(in crate::schema) struct Finding {
    pub(in crate::schema) severity: Severity,
    pub(in crate::schema) is_in_request: bool,
    pub(in crate::schema) text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::schema) enum Severity {
    /// No call of the method is sent.
    Incompatible,
    /// Every value that has this field is refused.
    Always,
    /// Some values are refused.
    Sometimes,
}

/// What may happen to the parts of a value that the reader has no place for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rules {
    /// They are ignored.
    Reply,
    /// A field is left out only if it holds its default or is a hint.
    Request,
    /// Nothing may be lost, or two keys of a map could become one.
    MapKey,
}

/// A pair of types that has an index in the program.
#[derive(Clone, Copy)]
struct Task<'a> {
    written: View<'a>,
    read: View<'a>,
    rules: Rules,
    /// The task that first needed this one, and the name of the field or variant that leads here from there.
    parent: Option<usize>,
    name: &'a str,
}

/// Works through the pairs breadth first, so that neither recursive nor deep types need a deep stack.
pub(super) struct Planner<'a, 'f> {
    /// What the two sides are called in a message.
    writer: &'static str,
    reader: &'static str,
    tasks: Vec<Task<'a>>,
    /// The index of each pair, by the addresses of its types.
    known: BTreeMap<(*const Type, *const Type, Rules), usize>,
    /// The task whose step is being made.
    current: usize,
    work: usize,
    findings: &'f mut Vec<Finding>,
    /// How many of `findings` are about other programs.
    earlier_findings: usize,
}

impl<'a, 'f> Planner<'a, 'f> {
    pub(super) fn request(
        name: &'a str,
        written: View<'a>,
        read: View<'a>,
        findings: &'f mut Vec<Finding>,
    ) -> Program {
        let root = Task { written, read, rules: Rules::Request, parent: None, name };
        Self::run("client", "server", root, findings)
    }

    pub(super) fn reply(
        name: &'a str,
        written: View<'a>,
        read: View<'a>,
        findings: &'f mut Vec<Finding>,
    ) -> Program {
        Self::run(
            "server",
            "client",
            Task { written, read, rules: Rules::Reply, parent: None, name },
            findings,
        )
    }

    fn run(
        writer: &'static str,
        reader: &'static str,
        root: Task<'a>,
        findings: &'f mut Vec<Finding>,
    ) -> Program {
        let (tasks, known, earlier_findings) = (vec![root], BTreeMap::new(), findings.len());
        let mut planner =
            Self { writer, reader, tasks, known, current: 0, work: 0, findings, earlier_findings };
        let mut program = Vec::new();
        while let Some(&task) = planner.tasks.get(program.len()) {
            planner.current = program.len();
            program.push(planner.step(task));
            if planner.work > MAX_WORK {
                planner.incompatible("", "has types that are too large to compare");
                break;
            }
        }
        program
    }

    fn step(&mut self, Task { written, read, rules, .. }: Task<'a>) -> Step {
        let mut inner = |from, to| self.task("", written.of(from), read.of(to), rules);
        match (written.content(), read.content()) {
            (Type::Unknown, _) | (_, Type::Unknown) => {
                self.incompatible("", "is `#[message(unchecked)]`, so the method's types must match exactly")
            }
            (&Type::Scalar(from), &Type::Scalar(to)) if from == to => copy(from),
            (&Type::Scalar(from), &Type::Scalar(to)) if range_of(from).and(range_of(to)).is_some() => {
                self.integer(from, to)
            }
            (Type::Cbor, Type::Cbor) => Step::Delimited,
            // Between `Option<T>` and `Option<Option<T>>`, a `None` could stand for either of two values.
            (Type::Option(from), Type::Option(to))
                if is_option(written.of(from)) != is_option(read.of(to)) =>
            {
                self.mismatch(written, read)
            }
            (Type::Option(from), Type::Option(to)) => Step::Option(inner(from, to)),
            (Type::Option(from), _) => {
                let inner = inner(from, read.ty);
                let cause = format!("is `None`, and the {} needs a value", self.reader);
                Step::Unwrap { inner, refusal: self.refusal(Severity::Sometimes, "", cause) }
            }
            (_, Type::Option(to)) => Step::Wrap(inner(written.ty, to)),
            (Type::Seq(from), Type::Seq(to)) => Step::Counted(vec![inner(from, to)]),
            (Type::Map(from_key, from), Type::Map(to_key, to)) => {
                let value = inner(from, to);
                Step::Counted(vec![
                    self.task("", written.of(from_key), read.of(to_key), Rules::MapKey),
                    value,
                ])
            }
            (Type::Array(len, from), Type::Array(other, to)) if len == other => {
                Step::Array(*len, inner(from, to))
            }
            (Type::Enum(from), Type::Enum(to)) => self.variants(from, to),
            (from, to) => match (fields_of(from), fields_of(to)) {
                (Some(from), Some(to)) => self.fields(from, to),
                _ => self.elements(from, to).unwrap_or_else(|| self.mismatch(written, read)),
            },
        }
    }

    fn integer(&mut self, from: Scalar, to: Scalar) -> Step {
        let refusal = format!("does not fit the {}'s {}", self.reader, scalar_name(to));
        if range_of(from).zip(range_of(to)).is_some_and(|(from, to)| !to.covers(from)) {
            self.find(Severity::Sometimes, "", &refusal);
        }
        Step::Integer { from, to, refusal }
    }

    /// Tuples and arrays of one length have the same key, so either may stand for the other.
    fn elements(&mut self, from: &'a Type, to: &'a Type) -> Option<Step> {
        let len = |ty: &Type| match ty {
            Type::Tuple(elements) => Some(elements.len()),
            Type::Array(len, _) => Some(*len as usize),
            _ => None,
        };
        let len = len(from).filter(|&written| Some(written) == len(to))?;
        let Task { written, read, rules, .. } = self.tasks[self.current];
        let pairs = from
            .parts()
            .collect::<Vec<_>>()
            .into_iter()
            .cycle()
            .zip(to.parts().collect::<Vec<_>>().into_iter().cycle());
        let parts = pairs.take(len).enumerate().map(|(position, (from, to))| Part {
            name: position.to_string(),
            action: Action::Keep(self.task("", written.of(from), read.of(to), rules)),
        });
        Some(Step::Record { parts: parts.collect(), order: None })
    }

    fn fields(&mut self, from: &'a [Member], to: &'a [Member]) -> Step {
        let Some(partners) = self.partners(from, to) else { return Step::Incompatible };
        let Task { written, read, rules, .. } = self.tasks[self.current];
        let mut parts = Vec::new();
        // For each of the reader's fields, the part that writes it.
        let mut sources = vec![None; to.len()];
        let is_in_order = partners.iter().flatten().is_sorted();
        let mut next = 0;
        for (field, partner) in from.iter().zip(partners) {
            let action = match partner {
                Some(index) => {
                    if is_in_order {
                        parts.extend(to[next..index].iter().map(|missing| self.missing(missing)));
                        next = index + 1;
                    }
                    sources[index] = Some(parts.len());
                    Action::Keep(self.task(&field.name, written.of(&field.ty), read.of(&to[index].ty), rules))
                }
                None => self.extra(field),
            };
            parts.push(Part { name: field.name.clone(), action });
        }
        for (missing, source) in to.iter().zip(&mut sources).skip(next).filter(|(_, source)| source.is_none())
        {
            *source = Some(parts.len());
            parts.push(self.missing(missing));
        }
        Step::Record { parts, order: (!is_in_order).then(|| sources.into_iter().flatten().collect()) }
    }

    /// The part for a field that only the reader has.
    fn missing(&mut self, field: &Member) -> Part {
        if field.default.is_none() {
            let cause = format!("is only in the {}, and has no `#[serde(default)]`", self.reader);
            self.incompatible(&field.name, &cause);
        }
        Part { name: field.name.clone(), action: Action::Insert(field.default.clone().unwrap_or_default()) }
    }

    /// What to do with a field that only the writer has.
    fn extra(&mut self, field: &'a Member) -> Action {
        let step = self.skip(field);
        match self.tasks[self.current].rules {
            Rules::Reply => return Action::Ignore(step),
            Rules::Request if field.is_hint => return Action::Ignore(step),
            Rules::Request | Rules::MapKey => {}
        }
        let (severity, because) = match field.default {
            Some(_) => (Severity::Sometimes, "does not hold its default"),
            None => (Severity::Always, "has no `#[serde(default)]`"),
        };
        let cause = format!("is unknown to the {}, and {because}", self.reader);
        Action::Omit {
            step,
            default: field.default.clone(),
            refusal: self.refusal(severity, &field.name, cause),
        }
    }

    fn variants(&mut self, from: &'a [Member], to: &'a [Member]) -> Step {
        let Some(partners) = self.partners(from, to) else { return Step::Incompatible };
        let Task { written, read, rules, .. } = self.tasks[self.current];
        let is_unit = |ty: &Type| matches!(ty, Type::Tuple(elements) if elements.is_empty());
        let other =
            to.iter().position(|it| it.is_other && is_unit(&it.ty)).filter(|_| rules != Rules::MapKey);
        let arms = from.iter().zip(partners).map(|(variant, partner)| {
            let target = match (partner, other) {
                (Some(index), _) => {
                    let (from, to) = (written.of(&variant.ty).payload(), read.of(&to[index].ty).payload());
                    Ok((index as u32, Action::Keep(self.task(&variant.name, from, to, rules))))
                }
                (None, Some(other)) => Ok((other as u32, Action::Ignore(self.skip(variant)))),
                (None, None) => {
                    let cause = format!("is a variant that the {} does not have", self.reader);
                    Err(self.refusal(Severity::Sometimes, &variant.name, cause))
                }
            };
            Arm { name: variant.name.clone(), target }
        });
        Step::Enum(arms.collect())
    }

    fn partners(&mut self, from: &'a [Member], to: &'a [Member]) -> Option<Vec<Option<usize>>> {
        for member in from.iter().chain(to) {
            let names = member.aliases.iter().chain([&member.name]).map(|name| name.len() + STEP_WORK / 4);
            self.work += names.sum::<usize>() + member.default.as_ref().map_or(0, Vec::len);
        }
        pair(from, to)
            .map_err(|name| self.incompatible(name, "could be either of two, by their aliases"))
            .ok()
    }

    /// The step that reads past one of the writer's fields or variants.
    fn skip(&mut self, member: &'a Member) -> usize {
        let ty = self.tasks[self.current].written.of(&member.ty);
        self.task(&member.name, ty, ty, Rules::Reply)
    }

    /// The index of the step for a pair of types, which is made later if it is new.
    fn task(&mut self, name: &'a str, written: View<'a>, read: View<'a>, rules: Rules) -> usize {
        self.work += STEP_WORK;
        *self.known.entry((written.content(), read.content(), rules)).or_insert_with(|| {
            self.tasks.push(Task { written, read, rules, parent: Some(self.current), name });
            self.tasks.len() - 1
        })
    }

    fn mismatch(&mut self, written: View<'a>, read: View<'a>) -> Step {
        let cause = format!(
            "is {} in the {}, and {} in the {}",
            brief(written),
            self.writer,
            brief(read),
            self.reader
        );
        self.incompatible("", &cause)
    }

    fn incompatible(&mut self, name: &str, cause: &str) -> Step {
        self.find(Severity::Incompatible, name, cause);
        Step::Incompatible
    }

    /// Notes a cause for which the translator may refuse a value, and gives it back.
    fn refusal(&mut self, severity: Severity, name: &str, cause: String) -> String {
        self.find(severity, name, &cause);
        cause
    }

    /// Notes a finding about the current task's field `name`, or with no name about its whole value.
    fn find(&mut self, severity: Severity, name: &str, cause: &str) {
        self.work += STEP_WORK;
        // The first of each severity is always kept, since verdicts depend on it.
        let own = &self.findings[self.earlier_findings..];
        if own.len() >= MAX_FINDINGS && own.iter().any(|finding| finding.severity == severity) {
            return;
        }
        let route =
            core::iter::successors(Some(&self.tasks[self.current]), |task| Some(&self.tasks[task.parent?]));
        let names: Vec<_> =
            route.map(|task| task.name).filter(|name| !name.is_empty()).take(MAX_PATH).collect();
        let text = at_path("", names.into_iter().rev().chain([name]), cause);
        self.findings.push(Finding { severity, is_in_request: self.tasks[0].rules == Rules::Request, text });
    }
}

fn copy(scalar: Scalar) -> Step {
    match scalar {
        Scalar::Bool | Scalar::U8 | Scalar::I8 => Step::Fixed(1),
        Scalar::F32 => Step::Fixed(4),
        Scalar::F64 => Step::Fixed(8),
        Scalar::Char | Scalar::String => Step::Delimited,
        _ => Step::Varint,
    }
}

fn is_option(view: View<'_>) -> bool {
    matches!(view.content(), Type::Option(_))
}

/// A unit struct or variant counts as one with no fields, so that it can gain some.
fn fields_of(ty: &Type) -> Option<&[Member]> {
    match ty {
        Type::Struct(fields) => Some(fields),
        Type::Tuple(elements) if elements.is_empty() => Some(&[]),
        _ => None,
    }
}

/// A type's layout, as far as it fits a line.
fn brief(view: View<'_>) -> String {
    let mut text = heapless::String::<120>::new();
    let is_whole = write!(text, "{}", view.of(view.content())).is_ok();
    format!("`{text}{}`", if is_whole { "" } else { "..." })
}
