//! The registry of kernels. Serialization, dispatch, parsing and construction by name all derive from it.

use std::fmt;
use std::ops::{Deref, DerefMut};

use essaim_target::Target;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::kernels::*;
use crate::{Transition, UnsupportedCoordinate};

type Constructor<K> = fn(&dyn Target, Vec<usize>) -> Result<K, UnsupportedCoordinate>;

/// Each entry is a kernel type, with the name and the constructor of each variant that users may select.
macro_rules! register_kernels {
    ($($module:ident::$kernel:ident { $($name:ident => $constructor:expr),* $(,)? }),* $(,)?) => {
        /// Any kernel, in a form that can be cloned and serialized.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum Kernel {
            $(#[doc = concat!("See [`crate::", stringify!($kernel), "`].")] $kernel(Box<$module::$kernel>),)*
        }

        $(impl From<$module::$kernel> for Kernel {
            fn from(kernel: $module::$kernel) -> Self {
                Self::$kernel(Box::new(kernel))
            }
        })*

        impl Deref for Kernel {
            type Target = dyn Transition;
            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$kernel(kernel) => &**kernel,)*
                }
            }
        }

        impl DerefMut for Kernel {
            fn deref_mut(&mut self) -> &mut Self::Target {
                match self {
                    $(Self::$kernel(kernel) => &mut **kernel,)*
                }
            }
        }

        const KERNEL_KINDS: &[KernelKind] = &[$($(KernelKind {
            name: $module::$kernel::$name,
            constructor: |target, coordinates| {
                use $module::$kernel;
                let constructor: Constructor<$kernel> = $constructor;
                constructor(target, coordinates).map(Kernel::from)
            },
        },)*)*];
    };
}

register_kernels! {
    gibbs::Gibbs { NAME => Gibbs::try_new },
    adaptive_metropolis::AdaptiveMetropolis {
        RANDOM_WALK_NAME => |_, coordinates| Ok(AdaptiveMetropolis::random_walk(coordinates)),
        INDEPENDENCE_NAME => |_, coordinates| Ok(AdaptiveMetropolis::independence_sampler(coordinates)),
    },
    single_site_metropolis::SingleSiteMetropolis {
        NAME => |_, coordinates| Ok(SingleSiteMetropolis::new(coordinates)),
    },
    slice::Slice { NAME => |_, coordinates| Ok(Slice::new(coordinates)) },
    hamiltonian::Hamiltonian {
        NUTS_NAME => |target, coordinates| Hamiltonian::try_new(target, coordinates).map(Hamiltonian::into_nuts),
        HMC_NAME => Hamiltonian::try_new,
    },
    collapsed_gibbs::CollapsedGibbs { NAME => CollapsedGibbs::try_new },
    metropolis_hastings::MetropolisHastings {},
    mode_jump::ModeJump {},
    pair_exchange::PairExchange {},
    relaxed_hamiltonian::RelaxedHamiltonian {},
    unit_transfer::UnitTransfer {},
}

/// A kernel that users may select by name. It is serialized as that name.
#[derive(Clone, Copy)]
pub struct KernelKind {
    name: &'static str,
    constructor: Constructor<Kernel>,
}

impl KernelKind {
    /// Every kind.
    pub const ALL: &[Self] = KERNEL_KINDS;

    /// Returns the kind with this name, if there is one.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name == name)
    }

    /// The name in options and results.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Builds a kernel for `coordinates`, which must be ascending and not empty.
    pub fn build_kernel(self, target: &dyn Target, coordinates: Vec<usize>) -> Result<Kernel, UnsupportedCoordinate> {
        (self.constructor)(target, coordinates)
    }
}

impl PartialEq for KernelKind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for KernelKind {}

impl fmt::Debug for KernelKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl Serialize for KernelKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for KernelKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::from_name(&name).ok_or_else(|| de::Error::custom(format_args!("unknown kernel `{name}`")))
    }
}
