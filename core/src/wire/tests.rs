//! Golden tests of encoded bodies and their schema hashes, which are wire format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::*;
use crate::reference::WireRef;

/// A resolver for values that contain no refs.
struct NoResolver;

impl RefResolver for NoResolver {
    fn export(self: Arc<Self>, _: usize, _: Arc<dyn LocalTarget>) -> WireRef {
        unreachable!("these values hold no refs")
    }

    fn resolve(self: Arc<Self>, _: WireRef, _: &'static str) -> Result<ResolvedRef, String> {
        unreachable!("these values hold no refs")
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Sample {
    Unit,
    Tuple(u16, i8, f32),
    Fields { text: String, list: Vec<Option<bool>>, table: BTreeMap<char, Sample> },
}

#[test]
fn bodies_and_schema_hashes_match_their_golden_values() {
    let table = BTreeMap::from([('a', Sample::Unit), ('b', Sample::Tuple(300, -1, 0.5))]);
    let value = Sample::Fields { text: "hi".into(), list: vec![Some(true), None], table };
    let resolver: Arc<dyn RefResolver> = Arc::new(NoResolver);
    let encoded =
        [Codec::Bincode, Codec::Cbor].map(|codec| encode(&value, codec, &[], &resolver).unwrap());
    let golden = [
        ("02026869020101000261006201fb2c01ff0000003f", 3_775_125_986),
        (
            "a1664669656c6473a36474657874626869646c69737482f5f6657461626c65\
             a2616164556e69746162a1655475706c658319012c20f93800",
            0,
        ),
    ];
    assert_eq!(
        encoded.each_ref().map(|it| (hex::encode(&it.body), it.schema_hash)),
        golden.map(|(body, schema_hash)| (body.to_owned(), schema_hash))
    );
    for serialized in encoded {
        assert_eq!(decode::<Sample>(serialized, 0, &resolver).unwrap(), value);
    }
}

#[test]
fn a_wire_ref_matches_its_golden_bytes() {
    let wire = WireRef {
        address: "a:1".into(),
        incarnation: 7,
        export: 9,
        path: "/p".into(),
        message: "m".into(),
    };
    let resolver: Arc<dyn RefResolver> = Arc::new(NoResolver);
    assert_eq!(
        encode(&wire, Codec::Bincode, &[], &resolver).unwrap().body,
        b"\x03a:1\x07\x09\x02/p\x01m"
    );
}
