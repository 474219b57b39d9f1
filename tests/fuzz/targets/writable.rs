//! Writable bodies: what is read survives being written, and probing an overload changes no byte.
#![no_main]

use std::fmt::Debug;

use rpc_sans_io::java_enum;
use rpc_sans_io::writable::{
    AnyWritable, BytesWritable, DataInput, DataOutput, LongWritable, ProtocolSignature, ReadObject, Text,
};
use trunkline_fuzz::written;

#[derive(Debug)]
enum Unit {
    Seconds,
    Days,
}

java_enum!(Unit = "java.util.concurrent.TimeUnit" { Seconds = "SECONDS", Days = "DAYS" });

fn check<T: for<'a> ReadObject<'a> + Debug>(bytes: &[u8]) {
    let _ = T::read_value(&mut DataInput::new(&mut bytes.to_vec()));
    let _ = T::read_packed(&mut DataInput::new(&mut bytes.to_vec()));
    let mut probed = [&[0; 4], bytes].concat();
    DataInput::arguments(0, &mut probed, true).unwrap().probe::<T>(false);
    assert_eq!(&probed[4..], bytes);

    if let Ok(value) = DataInput::new(&mut bytes.to_vec()).object::<T>()
        && let Ok(mut again) = written(|out| value.write_object(&mut DataOutput::result(out)))
    {
        assert_eq!(format!("{:?}", DataInput::new(&mut again).object::<T>().unwrap()), format!("{value:?}"));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    macro_rules! each {
        ($($ty:ty),*) => { $(check::<$ty>(bytes);)* };
    }
    each!((), bool, char, i16, f64, String, Option<String>, heapless::String<2>, Unit);
    each!(Text, BytesWritable, LongWritable, AnyWritable, ProtocolSignature);
    each!(Vec<u8>, Vec<i32>, Vec<Option<String>>, Vec<Vec<i64>>, Vec<Text>, heapless::Vec<i32, 1>);
    let _ = DataInput::new(&mut bytes.to_vec()).object::<&str>();
    let _ = DataInput::new(&mut bytes.to_vec()).object::<&[u8]>();
    let _ = DataInput::new(&mut bytes.to_vec()).vlong();
});
