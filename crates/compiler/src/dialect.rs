//! The dialects of the BUGS language.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Decides the meaning of the few spellings that differ between BUGS engines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    /// JAGS.
    #[default]
    Jags,
    /// WinBUGS, OpenBUGS and MultiBUGS.
    Bugs,
    /// NIMBLE.
    Nimble,
    /// The semantics of fits stored in format 1, which their extensions must keep. They are those of JAGS, except that
    /// `v %*% t(v)` is the inner product, any constant formula makes a `~` element observed, and censored records add
    /// nothing to the deviance.
    #[doc(hidden)]
    Format1,
}

impl Dialect {
    /// The dialects that a user can choose.
    pub(crate) const ALL: [Self; 3] = [Self::Jags, Self::Bugs, Self::Nimble];

    /// The value of the `dialect` option.
    pub(crate) fn option_value(self) -> &'static str {
        match self {
            Self::Jags | Self::Format1 => "jags",
            Self::Bugs => "bugs",
            Self::Nimble => "nimble",
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Jags | Self::Format1 => "JAGS",
            Self::Bugs => "WinBUGS/OpenBUGS",
            Self::Nimble => "NIMBLE",
        })
    }
}
