//! The banned file, as people save it.

use scram_core::SqlState;
use scram_core::scram::Banned;

const WORDS: [&str; 5] = ["hunter2", "two words", " padded ", "pässwörd€", "#not a comment"];

fn parse(file: &[u8]) -> Banned<'static> {
    Banned::parse(file.to_vec().into()).unwrap()
}

fn words(file: &[u8]) -> Vec<Vec<u8>> {
    let list = parse(file);
    assert_eq!(list.count(), list.words().count());
    list.words().take(list.count() - Banned::built_in().count()).map(Vec::from).collect()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn every_way_of_saving_gives_the_same_words() {
    for (newline, start, end) in [
        ("\n", "", "\n"),
        ("\n", "", ""),
        ("\r\n", "", "\r\n"),
        ("\r", "", "\r"),
        ("\r\n", "\u{feff}", ""),
        ("\n\n \t\n", "\u{feff}\n", "\n\n"),
        ("\n\u{feff}", "\u{feff}", "\n"),
        ("\n\u{feff}\u{feff}", "\u{feff}\u{feff}\u{feff}", "\n\u{feff}\u{feff}"),
    ] {
        let text = format!("{start}{}{end}", WORDS.join(newline));
        let marked = |order| utf16(&format!("\u{feff}{text}"), order);
        for file in [text.as_bytes().to_vec(), marked(u16::to_le_bytes), marked(u16::to_be_bytes)] {
            assert_eq!(parse(&file).doubt(), None);
            let expected = [&WORDS[..3], &["padded"], &WORDS[3..]].concat();
            assert!(words(&file).iter().eq(expected.iter().map(|w| w.as_bytes())), "{text:?}");
        }
    }
    assert!(words(b"").is_empty() && words(b"\xff\xfe").is_empty());
}

#[test]
fn a_doubtful_file_names_its_line_and_its_words_are_tried_as_their_bytes() {
    assert_eq!(words(b"a\r\np\xe4ss\r\nt\0o\r\nz"), [b"a", &b"p\xe4ss"[..], b"z"]);
    for (file, cause) in [
        (&b"a\r\n\r\n\xef\xe0\xf0\xee\xeb\xfc"[..], "line 3 is not text in UTF-8"),
        (&utf16("hunter2\n", u16::to_be_bytes), "line 1 is not text in UTF-8"),
        (&utf16("пароль", u16::to_le_bytes), "line 1 is not text in UTF-8"),
        (b"\x1f\x8b\x08\0", "line 1 is not text in UTF-8"),
        (b"\xef\xbb\xbf \r\n", "it holds no password"),
        (b"word count\na 1\nb 2\nc 3\nd 4", "line 2 ends in a count"),
    ] {
        assert_eq!(parse(file).doubt().unwrap().cause, cause);
    }
}

#[test]
fn what_is_not_a_list_is_refused_with_its_line() {
    let error = |file: &[u8]| {
        Banned::parse(file.to_vec().into()).err().map(|e| (e.sqlstate, e.message)).unwrap()
    };
    assert_eq!(
        error(&[b'x'; 65_536]),
        (SqlState::ProgramLimitExceeded, "line 1 is too long for a password".into())
    );
    assert!(error(b"\xff\xfea\0b").1.contains("UTF-16"));
    assert!(error(b"\xff\xfe\0\xd8").1.contains("UTF-16"));
}
