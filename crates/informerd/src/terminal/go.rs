//! Values as Go prints them, for the output that must be kubectl's.

use serde_json::Number;

/// strconv's shortest `g`, which has an exponent from a million on.
pub(crate) fn number(number: &Number) -> String {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else {
        return number.to_string();
    };
    let scientific = format!("{float:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => {
            format!("{digits}e{power:+03}")
        }
        _ => float.to_string(),
    }
}
