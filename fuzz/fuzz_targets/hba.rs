//! pg_hba's text, and the other texts of the server's that the audit reads. A field must give the
//! same tokens from the way in which it is shown, and an error must be passed on as one line.
#![no_main]

use std::path::{Path, PathBuf};

use scram_core::audit::{Graph, Object, Rights, command_line};
use scram_core::base::DatabaseText;
use scram_core::base::RemoteLogin;
use scram_core::hba::tokens::{Content, Files, Tokenizer, split};
use scram_core::hba::without_passwords;

/// The file `/a` holds the text after the first NUL, and there are no others.
struct Two<'a>(&'a [u8]);

impl Files for Two<'_> {
    fn read(&mut self, path: &Path) -> Content {
        let position = ["/hba", "/a"].iter().position(|name| path == Path::new(name));
        let text = position.and_then(|position| self.0.split(|&byte| byte == 0).nth(position));
        text.map_or(Content::Missing, |text| Content::Text(text.to_vec().into()))
    }

    fn list(&mut self, _: &Path) -> Option<Vec<PathBuf>> {
        Some(vec!["/a.conf".into(), "/a".into()])
    }
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let mut tokenizer = Tokenizer { files: &mut Two(text), has_includes: true };
    let lines = tokenizer.run("/hba".as_ref()).unwrap_or_default();
    assert!(lines.iter().flat_map(|line| &line.fields).all(|field| !field.tokens.is_empty()));
    for field in split(text) {
        assert!(split(&field.written).iter().map(|again| &again.tokens).eq([&field.tokens]));
    }
    let error = without_passwords(&DatabaseText::new(text).to_string());
    assert!(!error.contains(|c: char| c.is_ascii_control()));
    RemoteLogin::parse(text);
    command_line::parse(text, 19);
    let mut graph = Graph::default();
    graph.add_catalog(1, vec![1]);
    graph.add(Object::Function(2), &text[..text.len().min(4)], Rights::Owner);
    graph.add_tree(Object::Function(2), text);
    graph.add_source(Object::Function(2), text);
    assert!((1..=2).contains(&graph.leaks().len()));
});
