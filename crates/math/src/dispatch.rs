//! Run-time selection of the SIMD level.

use std::sync::OnceLock;

use fearless_simd::{Level, Simd};

/// A SIMD instruction set that this processor supports.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    name: &'static str,
    dispatch_token: Level,
}

impl SimdLevel {
    /// Every supported level, widest first.
    pub fn detect_available() -> Vec<Self> {
        let detected = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let wide_levels =
            [("avx512", detected.as_avx512().map(Simd::level)), ("avx2", detected.as_avx2().map(Simd::level))];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let wide_levels = [("native", Some(detected))];
        let levels = wide_levels.into_iter().chain([("baseline", Some(Level::baseline()))]);
        levels.filter_map(|(name, level)| Some(Self { name, dispatch_token: level? })).collect()
    }

    /// The level that the environment variable `ESSAIM_SIMD` names if it is available, or else the widest.
    #[inline]
    pub fn selected() -> Self {
        static SELECTED: OnceLock<SimdLevel> = OnceLock::new();
        *SELECTED.get_or_init(|| {
            let (levels, requested) = (Self::detect_available(), std::env::var("ESSAIM_SIMD").unwrap_or_default());
            *levels.iter().find(|level| level.name == requested).unwrap_or(&levels[0])
        })
    }

    /// The value of `ESSAIM_SIMD`, if it is not the name of a level on any processor.
    pub fn find_unknown_request() -> Option<String> {
        let is_unknown = |name: &String| !["", "avx512", "avx2", "native", "baseline"].contains(&name.as_str());
        std::env::var("ESSAIM_SIMD").ok().filter(is_unknown)
    }

    /// `avx512`, `avx2`, `native` or `baseline`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The token that `fearless_simd` dispatches on.
    #[inline]
    pub fn dispatch_token(self) -> Level {
        self.dispatch_token
    }
}
