//! Writable bodies, against Java's bytes.

use std::fmt::Debug;

use rpc_proto::method::Method;
use rpc_proto::wire::Hadoop;
use rpc_proto::writable::{
    AnyWritable, BytesWritable, Class, CodecError, DataInput, DataOutput, IntWritable, LongWritable, Object,
    ProtocolSignature, ReadObject, Text, Writable, fingerprint,
};
use rpc_proto::{Error, RemoteError, java_enum, service};

use crate::bytes;
use crate::captures::Capture;
use crate::loopback::written;

#[service(name = "ClientProtocol", wires(native, writable))]
pub(crate) trait Calc {
    fn echo(&self, value: Option<&str>) -> Result<Option<String>, RemoteError>;
    fn add(&self, a: i32, b: i32) -> Result<i32, RemoteError>;
    fn fail(&self, message: &str) -> Result<(), RemoteError>;
    fn sleep(&self, millis: i32) -> Result<i32, RemoteError>;
}

#[derive(Debug, PartialEq)]
pub(crate) enum TimeUnit {
    Seconds,
    Days,
}

java_enum!(TimeUnit = "java.util.concurrent.TimeUnit" { Seconds = "SECONDS", Days = "DAYS" });

fn as_argument(value: &impl Object) -> Result<Vec<u8>, CodecError> {
    written(|out| value.write_object(&mut DataOutput::arguments(1, out)))
}

fn as_result(value: &impl Object) -> Result<Vec<u8>, CodecError> {
    written(|out| value.write_object(&mut DataOutput::result(out)))
}

fn read<'a, T: ReadObject<'a>>(bytes: &'a mut [u8]) -> Result<T, CodecError> {
    let mut input = DataInput::new(bytes);
    let value = input.object()?;
    input.end().map(|()| value)
}

/// `value` must come back from both layouts.
fn round_trips<T: for<'a> ReadObject<'a> + Debug + PartialEq>(value: T) {
    assert_eq!(read(&mut as_argument(&value).unwrap()[4..]).as_ref(), Ok(&value));
    assert_eq!(read(&mut as_result(&value).unwrap()), Ok(value));
}

/// A String object with these bytes.
fn string(hex: &str) -> Vec<u8> {
    [b"\0\x10java.lang.String\0", &[bytes(hex).len() as u8][..], &bytes(hex)].concat()
}

#[test]
fn every_type_has_the_bytes_that_java_gives_it() {
    fn same<T: for<'a> ReadObject<'a> + Debug + PartialEq>(index: usize, value: T) {
        let capture = Capture::load("writable-types");
        assert_eq!(as_argument(&value).unwrap(), capture.call(index).1, "{value:?}");
        assert_eq!(as_result(&value).unwrap(), capture.answer(index).1, "{value:?}");
        round_trips(value);
    }
    same(1, true);
    same(2, 7i8);
    same(2, 7u8);
    same(3, 'A');
    same(3, 65u16);
    same(4, 300i16);
    same(5, 5_000_000_000i64);
    same(6, 1.5f32);
    same(7, 2.5f64);
    same(8, TimeUnit::Seconds);
    same(9, Text("hi 😀".into()));
    same(10, BytesWritable(vec![1, 2, 3]));
    same(11, IntWritable(42));
    same(12, LongWritable(43));
    same(13, vec![1, 2]);
    same(13, Some(vec![Some(1), Some(2)]));
    same(13, heapless::Vec::<i32, 2>::from([1, 2]));
    same(14, vec!["a".to_owned(), "b".to_owned()]);
}

#[test]
fn void_is_a_null_and_is_read_in_both_forms() {
    let mut null = Capture::load("writable-types").answer(0).1;
    assert_eq!(as_result(&()).unwrap(), null);
    assert_eq!((read(&mut null), read(&mut b"\0\x04void".to_owned())), (Ok(()), Ok(())));
}

#[test]
fn whole_calls_match_java() {
    use calc_methods::{Add, Echo};
    let happy = Capture::load("writable-happy");
    happy.check::<Echo>(0, (Some("hello"),), Some("hello".into()));
    happy.check::<Add>(1, (2, 3), 5);
    Capture::load("writable-null-string").check::<Echo>(0, (None,), None);
    for (index, text) in ["héllo 世界", "😀", "a\0b", ""].into_iter().enumerate() {
        Capture::load("writable-unicode").check::<Echo>(index, (Some(text),), Some(text.into()));
    }
}

#[test]
fn a_java_exception_is_the_methods_error_with_its_trace_apart() {
    let result = Capture::load("writable-remote-exception").result::<calc_methods::Fail>(0);
    let Err(Error::Application(error)) = result else { panic!("got {result:?}") };
    assert_eq!((error.class(), error.message()), ("java.io.IOException", "boom"));
    assert!(error.stack_trace().starts_with("\tat "));
}

#[test]
fn fingerprints_are_javas() {
    use calc_methods::{Add, Echo, Fail, Sleep};
    let java = [Echo::INFO, Add::INFO, Fail::INFO, Sleep::INFO].map(|info| info.java.unwrap());
    assert_eq!((java[0].fingerprint, java[1].fingerprint), (829832645, -1090341840));
    assert_eq!(java[0].methods_hash, 0x04afea84);

    let capture = Capture::load("writable-signature");
    let mut methods = [&java.map(|java| java.fingerprint)[..], &[-156921003, -1603691201]].concat();
    methods.sort();
    for (index, methods) in [(1, Some(methods)), (2, None)] {
        let signature = ProtocolSignature { version: 1, methods };
        assert_eq!(as_result(&signature).unwrap(), capture.answer(index).1);
        round_trips(signature);
    }
}

#[test]
fn fingerprints_run_over_utf16_and_javas_names_for_arrays() {
    let java_hash =
        |text: &str| text.encode_utf16().fold(0i32, |h, c| h.wrapping_mul(31).wrapping_add(c.into()));
    let nothing = Class::named("");
    assert_eq!(fingerprint("é世😀", nothing, &[]), java_hash("é世😀"));
    for (class, name) in [
        (<Vec<Vec<i32>>>::CLASS, "[[I"),
        (<&[u8]>::CLASS, "[B"),
        (<Vec<bool>>::CLASS, "[Z"),
        (<Vec<i64>>::CLASS, "[J"),
        (<Vec<Option<Text>>>::CLASS, "[Lorg.apache.hadoop.io.Text;"),
    ] {
        assert_eq!(fingerprint("", nothing, &[class]), java_hash(name), "{name}");
    }
}

#[test]
fn a_string_that_java_would_cut_is_an_error() {
    for (unit, most) in [("a", 21845), ("世", 21845), ("😀", 10922)] {
        as_result(&unit.repeat(most)).unwrap();
        round_trips(unit.repeat(most - 1));
        let error = as_result(&unit.repeat(most + 1)).unwrap_err();
        assert!(error.to_string().contains("21845"), "{error}");
        round_trips(Text(unit.repeat(most * 4)));
    }
}

#[test]
fn a_string_that_java_may_have_cut_is_an_error() {
    for cut in ["a".repeat(21845), "世".repeat(21845), "😀".repeat(10922) + "a"] {
        let error = read::<&str>(&mut as_result(&cut).unwrap()).unwrap_err();
        assert!(error.to_string().contains("may have cut it short: use Text"), "{error}");
    }
}

#[test]
fn strings_are_read_in_each_form_that_java_reads() {
    for (hex, text) in [("f09f9880", "😀"), ("61 c080 eda0bdedb880 62", "a\0😀b"), ("ed959c", "한")] {
        assert_eq!(read(&mut string(hex)), Ok(text));
    }
    for hex in ["eda0bd", "edb880 eda0bd", "eda0bd 61", "ff", "e4b8"] {
        assert!(read::<&str>(&mut string(hex)).is_err(), "{hex}");
    }
}

#[test]
fn null_needs_an_option_of_an_object() {
    round_trips(vec![Some(Text("a".into())), None]);
    round_trips(vec![Some(vec![1i64]), None, Some(vec![])]);
    round_trips(None::<TimeUnit>);
    assert!(matches!(read::<String>(&mut as_result(&None::<String>).unwrap()), Err(CodecError::Invalid(_))));
    assert_eq!(read::<Option<Text>>(&mut as_result(&None::<String>).unwrap()), Err(CodecError::WrongClass));
    assert!(as_result(&None::<i32>).is_err() && as_argument(&vec![None::<i32>]).is_err());
    assert!(written(|out| None::<Text>.write_value(&mut DataOutput::result(out))).is_err());
}

#[test]
fn bytes_are_lent_from_both_layouts() {
    let value: &[u8] = &[0, 255, 4];
    assert_eq!(read(&mut as_argument(&value).unwrap()[4..]), Ok(value));
    assert_eq!(read(&mut as_result(&value).unwrap()), Ok(value));
    round_trips(value.to_vec());
}

#[test]
fn a_parameter_declared_as_writable_names_its_instance() {
    let expected = b"\0\x1dorg.apache.hadoop.io.Writable\0\x20org.apache.hadoop.io.IntWritable\0\0\0\x07";
    assert_eq!(as_result(&AnyWritable::Int(IntWritable(7))).unwrap(), expected);
    round_trips(vec![
        Some(AnyWritable::Text(Text("a".into()))),
        Some(AnyWritable::Bytes(BytesWritable(vec![1]))),
        Some(AnyWritable::Long(LongWritable(-1))),
        None,
    ]);
}

#[derive(Debug, PartialEq)]
struct Counter(i64);

impl Writable for Counter {
    const CLASS: &'static str = "C";

    fn write(&self, out: &mut DataOutput<'_, '_>) -> Result<(), CodecError> {
        out.vlong(self.0);
        Ok(())
    }

    fn read(input: &mut DataInput<'_>) -> Result<Self, CodecError> {
        input.vlong().map(Self)
    }
}

#[test]
fn an_own_writable_can_use_hadoops_variable_length_integers() {
    for (value, hex) in [
        (127, "7f"),
        (128, "8f 80"),
        (300, "8e 012c"),
        (-112, "90"),
        (-113, "87 70"),
        (i64::MAX, "88 7fffffffffffffff"),
        (i64::MIN, "80 7fffffffffffffff"),
    ] {
        assert_eq!(as_result(&Counter(value)).unwrap(), bytes(&format!("000143 000143 {hex}")));
        round_trips(Counter(value));
    }
    assert!(read::<Counter>(&mut bytes("000143 000144 00")).is_err(), "a subclass has another layout");
}

#[test]
fn values_that_the_type_cannot_hold_are_errors() {
    assert!(as_result(&'😀').is_err());
    assert!(read::<char>(&mut as_result(&0xd83du16).unwrap()).is_err());
    assert_eq!(read::<i64>(&mut as_result(&1).unwrap()), Err(CodecError::WrongClass));
    let mut days = as_result(&TimeUnit::Days).unwrap();
    *days.last_mut().unwrap() = b'Z';
    assert!(read::<TimeUnit>(&mut days).unwrap_err().to_string().contains("TimeUnit"));
}

#[test]
fn a_count_that_the_bytes_do_not_back_is_refused() {
    fn refuses<T: for<'a> ReadObject<'a> + Default>() {
        for count in [i32::MAX, -1] {
            let bodies =
                [as_result(&T::default()).unwrap(), as_argument(&T::default()).unwrap().split_off(4)];
            for mut body in bodies {
                *body.last_chunk_mut().unwrap() = count.to_be_bytes();
                assert_eq!(read::<T>(&mut body).err(), Some(CodecError::Malformed));
            }
        }
    }
    refuses::<Vec<i64>>();
    refuses::<Vec<u8>>();
    refuses::<Vec<String>>();
    refuses::<BytesWritable>();
}

#[test]
fn a_short_or_long_argument_list_is_refused() {
    let mut cut = Capture::load("truncated-invocation").call(0).1;
    assert_eq!(calc_methods::Echo::decode_args(Hadoop, &mut cut), Err(CodecError::Malformed));
    let mut add = Capture::load("writable-happy").call(1).1;
    assert_eq!(calc_methods::Sleep::decode_args(Hadoop, &mut add), Err(CodecError::WrongClass));
    add.push(0);
    assert!(calc_methods::Add::decode_args(Hadoop, &mut add).is_err());
}

#[test]
fn telling_overloads_apart_reads_constants_in_any_script() {
    enum Script {
        Hangul,
    }
    java_enum!(Script = "S" { Hangul = "한글" });
    let mut body = as_argument(&Script::Hangul).unwrap();
    assert!(DataInput::arguments(1, &mut body, true).unwrap().probe::<Script>(false));
}
