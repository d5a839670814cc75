//! The ways in which people write a list.

use config::{Value, ValueKind};

/// Splits a list that is written as one text, as it is in a flag or a variable. The items are
/// separated by commas or line breaks. The list may be in brackets, and it and its items in quotes.
pub fn split_list(text: &str) -> Vec<&str> {
    let text = unquoted(text);
    let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    inside.split([',', '\n']).map(unquoted).filter(|item| !item.is_empty()).collect()
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\'']).trim()
}

/// Returns the items of `value`, or `None` if it is not a list. As in HOCON, a block whose keys are
/// numbers is a list too, so that `seeds.0` names an item.
pub(super) fn items_of(value: &Value) -> Option<Vec<Value>> {
    match &value.kind {
        ValueKind::Array(items) => Some(items.clone()),
        ValueKind::Table(table) if !table.is_empty() => {
            let mut items = Vec::new();
            for (key, item) in table {
                items.push((key.parse::<u64>().ok()?, item.clone()));
            }
            items.sort_by_key(|(index, _)| *index);
            Some(items.into_iter().map(|(_, item)| item).collect())
        }
        _ => {
            let text = value.clone().into_string().ok()?;
            Some(split_list(&text).into_iter().map(Value::from).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::split_list;

    #[test]
    fn every_spelling_of_a_list_gives_the_same_items() {
        let spellings = [
            "h:1,[::1]:2",
            " h:1 , [::1]:2 ,",
            "h:1\r\n[::1]:2\r\n",
            "[h:1, [::1]:2]",
            r#"["h:1", "[::1]:2"]"#,
            "['h:1','[::1]:2']",
            r#""h:1,[::1]:2""#,
            r#"'["h:1", "[::1]:2"]'"#,
        ];
        for text in spellings {
            assert_eq!(split_list(text), ["h:1", "[::1]:2"], "{text}");
        }
        assert!(split_list("[]").is_empty() && split_list("").is_empty());
    }
}
