#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    airside_cluster::fuzzing::records(input);
});
