//! The members of a built-in aggregate.

/// One member of the object that a built-in aggregate gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// Its name in the result.
    pub name: String,
    /// What its state is stored under. A deployment never gives one number to two members.
    pub number: u32,
    /// What it computes.
    pub kind: AggregateKind,
    /// The index of the expression that gives its input. Only a count can do without.
    pub input: Option<usize>,
    /// The index of its `where`.
    pub condition: Option<usize>,
    /// The index of the `by` that ranks a `top`.
    pub rank: Option<usize>,
}

/// What a [`Member`] computes from its inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AggregateKind {
    /// How many there are.
    Count,
    /// Their exact sum.
    Sum,
    /// Their mean.
    Avg,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// The one with the earliest timestamp.
    First,
    /// The one with the latest timestamp.
    Last,
    /// How many different ones there are.
    CountDistinct,
    /// An estimate of how many different ones there are.
    ApproxDistinct,
    /// An estimate of the least input that this percentage of the inputs does not exceed.
    ApproxPercentile(f64),
    /// A list of this many, with the greatest rank first.
    Top(usize),
}

impl AggregateKind {
    /// Every kind. Those with a parameter have a stand-in for it.
    pub(crate) const ALL: [Self; 11] = [
        Self::Count,
        Self::Sum,
        Self::Avg,
        Self::Min,
        Self::Max,
        Self::First,
        Self::Last,
        Self::CountDistinct,
        Self::ApproxDistinct,
        Self::ApproxPercentile(50.0),
        Self::Top(1),
    ];

    /// Its key in a pipeline file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::First => "first",
            Self::Last => "last",
            Self::CountDistinct => "count_distinct",
            Self::ApproxDistinct => "approx_distinct",
            Self::ApproxPercentile(_) => "approx_percentile",
            Self::Top(_) => "top",
        }
    }

    /// Whether its inputs must be numbers.
    pub fn takes_numbers(self) -> bool {
        matches!(self, Self::Sum | Self::Avg | Self::ApproxPercentile(_))
    }

    /// Whether it has to remember each input. On a table any of them may be retracted.
    pub fn keeps_inputs(self, of_table: bool) -> bool {
        self == Self::CountDistinct || (of_table && self != Self::Count && !self.takes_numbers())
    }
}
