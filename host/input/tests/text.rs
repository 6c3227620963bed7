//! Files in every encoding, and things that are not text files.

use trimtab_input::{ErrorKind, decode, nearest, printable, read_bytes, read_text};

#[test]
fn every_encoding_and_line_ending_gives_the_same_text() {
    let clean = "name: café €\nmin: 1\n";
    for bom in ["", "\u{feff}"] {
        for ending in ["\n", "\r\n", "\r"] {
            let text = bom.to_owned() + &clean.replace('\n', ending);
            let little = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.into_bytes(), little, big] {
                assert_eq!(decode("f", bytes).unwrap(), clean);
            }
        }
    }
    assert_eq!(decode("f", b"name: caf\xE9 \x80\nmin: 1\n").unwrap(), clean);
}

#[test]
fn binary_files_are_named() {
    for (bytes, word) in [
        (&b"PK\x03\x04\x14\0"[..], "xlsx"),
        (b"\x1F\x8B\x08", "gzip"),
        (b"\x7FELF\x02\0\0\0\0", "binary"),
        (b"\xFF\xFEa\0b", "cut short"),
    ] {
        let error = decode("f", bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotText);
        assert!(error.message().contains(word), "{error}");
    }
}

#[test]
fn paths_that_cannot_be_read_say_why() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.csv");
    assert_eq!(read_text(&path, 9).unwrap_err().kind(), ErrorKind::NotFound);
    assert!(read_text(folder.path(), 9).unwrap_err().message().contains("directory"));
    std::fs::write(&path, "12345").unwrap();
    assert_eq!(read_bytes(&path, 5).unwrap(), b"12345");
    assert_eq!(read_bytes(&path, 4).unwrap_err().kind(), ErrorKind::OverLimit);
}

#[test]
fn control_characters_are_escaped() {
    assert_eq!(printable("é\u{1b}[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
}

#[test]
fn only_close_words_are_suggested() {
    let keys = ["min", "max_replicas", "interval"];
    assert_eq!(nearest("mni", keys), Some("min"));
    assert_eq!(nearest("maxReplicas", keys), Some("max_replicas"));
    assert_eq!(nearest("max", keys), Some("max_replicas"));
    assert_eq!(nearest("colour", keys), None);
}
