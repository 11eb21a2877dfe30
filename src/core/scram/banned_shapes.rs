//! Recognises a banned file that is some tool's output, and not one password on each line.
//!
//! Such a file matches nothing, which would look like a pass. Each line still counts as it stands,
//! because a password can have any of these shapes.

/// The first lines are enough to tell.
pub(super) const SAMPLE_LINES: usize = 1000;

type Test = fn(&str) -> bool;

const SHAPES: [(&str, Test); 7] = [
    ("starts with a number, as the output of uniq -c does", starts_with_number),
    ("starts with a hash, as the lists of hashcat and Pwned Passwords do", starts_with_hash),
    ("ends in a count", ends_in_count),
    ("is in quotes, as in JSON or CSV", is_quoted),
    ("is an item of a YAML or Markdown list", is_list_item),
    ("has a name and a colon before the password", |line| line.contains(':')),
    ("has several columns", |line| line.contains([',', ';', '\t', '|'])),
];

/// If four in five of these numbered lines share a shape, the first that has it and what is odd about it.
pub(super) fn shape_of<'a>(
    lines: impl Iterator<Item = (usize, &'a str)>,
) -> Option<(usize, &'static str)> {
    let lines: Vec<(usize, &str)> = lines
        .map(|(number, line)| (number, line.trim()))
        .filter(|(_, line)| !["[", "]", "---"].contains(line))
        .collect();
    if let [(number, only)] = lines[..] {
        let is_list = only.split([',', ';']).count() >= 3;
        return is_list.then_some((number, "is the only line, and is a list"));
    }
    SHAPES.into_iter().find_map(|(shape, test)| {
        let mut matching = lines.iter().filter(|(_, line)| test(line));
        let is_common = 5 * matching.clone().count() >= 4 * lines.len();
        matching.next().filter(|_| is_common).map(|&(number, _)| (number, shape))
    })
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn starts_with_number(line: &str) -> bool {
    let first = line.split_once([' ', '\t']).map(|(first, _)| first.trim_end_matches(['.', ')']));
    first.is_some_and(is_number)
}

fn starts_with_hash(line: &str) -> bool {
    let first = line.split(':').next().unwrap_or_default();
    let digits = first.strip_prefix("md5").unwrap_or(first);
    [32, 35, 40, 64].contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn ends_in_count(line: &str) -> bool {
    line.rsplit_once([' ', '\t', ',', ';', ':']).is_some_and(|(_, last)| is_number(last))
}

fn is_quoted(line: &str) -> bool {
    let line = line.strip_suffix(',').unwrap_or(line);
    ['"', '\'']
        .into_iter()
        .any(|quote| line.len() > 1 && line.starts_with(quote) && line.ends_with(quote))
}

fn is_list_item(line: &str) -> bool {
    line.starts_with("- ") || line.starts_with("* ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tools_output_is_named_and_a_plain_list_is_not() {
        let shape = |text: &str| shape_of((1..).zip(text.lines())).map(|(_, shape)| shape);
        for (text, word) in [
            ("     12 Winter2026\n      3 hunter2", "uniq -c"),
            ("1. Winter2026\n2. hunter2", "number"),
            ("Winter2026\t12\nhunter2\t3", "count"),
            ("password,count\na,1\nb,2\nc,3\nd,4", "count"),
            (&format!("{0}:12\n{0}:3", "A".repeat(40)), "hash"),
            ("[\n  \"Winter2026\",\n  \"hunter2\"\n]", "JSON"),
            ("---\n- Winter2026\n- hunter2", "YAML"),
            ("ann:Winter2026\nbob:hunter2", "colon"),
            ("ann,Winter2026\nbob,hunter2", "columns"),
            ("Winter2026, hunter2, letmein", "only line"),
        ] {
            assert!(shape(text).is_some_and(|shape| shape.contains(word)), "{text}");
        }
        for text in ["", "12 monkeys", "123456\n654321", "a:b\nc,d\n12 monkeys\nhunter2"] {
            assert_eq!(shape(text), None, "{text}");
        }
    }
}
