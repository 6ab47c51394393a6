//! Keeps XML well formed whatever a kernel prints, and whatever a spec is called.

/// Replaces the characters that XML 1.0 forbids even when they are escaped.
pub fn without_forbidden(xml: &str) -> String {
    xml.replace(|letter| !matches!(letter, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..), "\u{fffd}")
}
