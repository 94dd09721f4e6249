use crate::{Fleet, Policy};

const V1: &str = include_str!("../../tests/fixtures/v1.toml");

#[test]
fn format_1_keeps_its_meaning() {
    let rules = Policy::parse(V1.as_bytes()).unwrap().judge(&Fleet::joined(Vec::new())).rules;
    let expected = [
        "serving (hosts infer-*, edge1; GPUs 0, GPU-4ea468a6-*): only inference or video or idle; \
         coverage of at least 90%.",
        "rule 2 (users ada, 1002): at most 1e21 tensor FLOPs; allocated but idle for at most 2.5 h.",
    ];
    assert_eq!(rules, expected);
}

#[test]
fn it_reads_the_same_as_windows_saves_it() {
    let windows = format!("\u{feff}{}", V1.replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [windows.as_bytes(), &utf16] {
        assert_eq!(Policy::parse(bytes).unwrap(), Policy::parse(V1.as_bytes()).unwrap());
    }
}

#[test]
fn each_mistake_is_named() {
    for (from, to, cause) in [
        ("version = 1", "version = 2\nnew = true", "format 2 is newer"),
        ("version = 1", "", "must start with `version = 1`"),
        ("classes", "clases", "line 8: unknown field `clases`"),
        ("\"video\"", "\"serving\"", "rule 1: \"serving\" is not a class"),
        ("0.9", "90", "at most 1"),
        ("1e21", "nan", "max_tensor_flops must be a count"),
        ("2h 30m", "long", "rule 2: max_idle must be a time"),
        ("[\"ada\", 1002]", "[]", "users is empty"),
        ("max_", "# max_", "rule 2: it demands nothing"),
    ] {
        let error = Policy::parse(V1.replace(from, to).as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
