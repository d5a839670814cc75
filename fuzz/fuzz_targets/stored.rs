#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    airside_durable::fuzzing::stored(input);
});
