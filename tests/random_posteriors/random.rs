//! The generator's random numbers. They are rounded, so that a failing model is readable.

use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Gamma, Poisson, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;

pub struct Random(Xoshiro256PlusPlus);

pub fn round_to_digits(value: f64, digit_count: usize) -> f64 {
    format!("{value:.*e}", digit_count - 1).parse().unwrap()
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn choose<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.draw_index(items.len())]
    }

    pub fn draw_index(&mut self, count: usize) -> usize {
        self.0.random_range(0..count as u32) as usize
    }

    pub fn draw_bool(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub fn draw_uniform(&mut self, lower: f64, upper: f64) -> f64 {
        round_to_digits(self.0.random_range(lower..upper), 4)
    }

    pub fn draw_log_uniform(&mut self, lower: f64, upper: f64) -> f64 {
        round_to_digits(self.0.random_range(lower.ln()..upper.ln()).exp(), 3)
    }

    pub fn draw_sign(&mut self) -> f64 {
        self.choose(&[-1.0, 1.0])
    }

    pub fn draw_normal(&mut self, mean: f64, sd: f64) -> f64 {
        let deviate: f64 = self.0.sample(StandardNormal);
        round_to_digits(mean + sd * deviate, 5 + (mean.abs() / sd).max(1.0).log10() as usize)
    }

    pub fn draw_gamma(&mut self, shape: f64, rate: f64) -> f64 {
        round_to_digits(Gamma::new(shape, 1.0 / rate).unwrap().sample(&mut self.0), 5)
    }

    pub fn draw_poisson(&mut self, mean: f64) -> f64 {
        Poisson::new(mean.max(1e-9)).unwrap().sample(&mut self.0)
    }

    pub fn draw_binomial(&mut self, trial_count: f64, probability: f64) -> f64 {
        (0..trial_count as usize).filter(|_| self.draw_bool(probability)).count() as f64
    }

    /// Returns the center of a data set: near 0, or up to 100,000 from it.
    pub fn draw_offset(&mut self) -> f64 {
        if self.draw_bool(0.25) {
            self.draw_uniform(-3.0, 3.0)
        } else {
            self.draw_sign() * self.draw_log_uniform(5.0, 1e5)
        }
    }

    /// Returns as many values of `draw` as one of `lengths`.
    pub fn draw_vector(&mut self, lengths: &[usize], mut draw: impl FnMut(&mut Self) -> f64) -> Vec<f64> {
        (0..self.choose(lengths)).map(|_| draw(self)).collect()
    }
}
