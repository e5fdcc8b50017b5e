use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// Takes the operator off the start of `text`. `equal` is the symbol for equality.
    pub(crate) fn strip<'a>(text: &'a str, equal: &str) -> Option<(Self, &'a str)> {
        // An operator comes before any that it begins with.
        let operators = [
            ("!=", Self::NotEqual),
            ("<=", Self::LessOrEqual),
            (">=", Self::GreaterOrEqual),
            (equal, Self::Equal),
            ("<", Self::Less),
            (">", Self::Greater),
        ];
        let strip = |(symbol, comparison)| Some((comparison, text.strip_prefix::<&str>(symbol)?));
        operators.into_iter().find_map(strip)
    }

    pub(crate) fn admits(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}
