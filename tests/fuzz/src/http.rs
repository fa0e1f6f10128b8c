//! What a client or a peer sends back of the things that weir gave it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use weir_engine::Window;
use weir_engine::query::RowPosition;
use weir_http::Position;

use crate::Parser;

const SCOPE: &[u8] = b"store";

/// The input is a cursor's bytes without the checksum, which would stop nearly all of them.
pub const CURSOR: Parser = Parser {
    name: "cursor",
    samples: || {
        let spots =
            [None, Some(Window { start: 5, end: 300 })].map(|w| RowPosition::new(b"alice", w, 3));
        let unseal = |spot: RowPosition| {
            let sealed = URL_SAFE_NO_PAD.decode(spot.to_cursor(SCOPE)).expect("it is base64");
            sealed[..sealed.len() - 4].to_vec()
        };
        spots.map(unseal).into()
    },
    read: |bytes| {
        RowPosition::from_cursor(&String::from_utf8_lossy(bytes), SCOPE);
        let checksum = crc32fast::hash(&[SCOPE, bytes].concat());
        let text = URL_SAFE_NO_PAD.encode([bytes, &checksum.to_be_bytes()].concat());
        let Some(spot) = RowPosition::from_cursor(&text, SCOPE) else { return false };
        assert_eq!(RowPosition::from_cursor(&spot.to_cursor(SCOPE), SCOPE), Some(spot));
        true
    },
};

pub const POSITION: Parser = Parser {
    name: "position",
    samples: || vec![b"orders:0:7,a.b:12:3456".into()],
    read: |bytes| String::from_utf8_lossy(bytes).parse::<Position>().is_ok(),
};
