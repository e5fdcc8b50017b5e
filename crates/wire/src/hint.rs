/// The end of a message about an unknown name: the nearest right one, if any is near.
pub fn did_you_mean<'a>(wrong: &str, right: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.to_lowercase();
    let likeness =
        |name: &str| strsim::normalized_damerau_levenshtein(&wrong, &name.to_lowercase());
    let scored = right.into_iter().map(|name| (likeness(name), name));
    match scored.min_by(|a, b| b.0.total_cmp(&a.0)) {
        Some((0.5.., name)) => format!("; did you mean {name:?}?"),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_offered() {
        let names = ["nodes", "pods", "allowWrites"];
        assert_eq!(did_you_mean("pdos", names), r#"; did you mean "pods"?"#);
        assert!(did_you_mean("allow_writes", names).contains("allowWrites"));
        assert_eq!(did_you_mean("certificates", names), "");
    }
}
