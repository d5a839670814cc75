#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    airside_remote::fuzzing::handshake(input);
});
