//! Random numbers that follow from a label, and are the same on every machine and in every release.
//!
//! This is a stored format. Prompts, arrival times and the order of launches are drawn from it, and stored runs and
//! goldens depend on them. No method may change what it returns, or how many numbers it draws.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde::Serialize;

use super::Sha256;

/// A generator that uses only ChaCha's raw stream, because `rand`'s own algorithms may change between its versions.
pub struct SeededRandom(ChaCha8Rng);

impl SeededRandom {
    /// Seeds a generator with the SHA-256 of the label's compact JSON.
    pub fn new(label: &impl Serialize) -> Self {
        let seed = Sha256::of_json(label);
        Self(ChaCha8Rng::from_seed(seed.0))
    }

    /// Draws a whole number from `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        // The random bits are read as a fraction of 2^64, and that fraction of `bound` is rounded down.
        let scaled = u128::from(self.0.next_u64()) * bound as u128;
        (scaled >> u64::BITS) as usize
    }

    /// Draws from the exponential distribution with mean 1.
    pub fn exponential(&mut self) -> f64 {
        // A double holds 53 bits exactly. Adding 1 puts the fraction in (0, 1], where its logarithm is finite.
        let top_bits = self.0.next_u64() >> (u64::BITS - f64::MANTISSA_DIGITS);
        let fraction = (top_bits + 1) as f64 / (1_u64 << f64::MANTISSA_DIGITS) as f64;
        -fraction.ln()
    }

    /// Draws evenly from 0 to 1.
    #[cfg(test)]
    pub fn uniform(&mut self) -> f64 {
        (-self.exponential()).exp()
    }

    /// Draws from the standard normal distribution, by the Box-Muller method.
    #[cfg(test)]
    pub fn normal(&mut self) -> f64 {
        (2.0 * self.exponential()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// Shuffles by the Fisher-Yates method, from the last element to the first.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            let chosen = self.below(last + 1);
            items.swap(last, chosen);
        }
    }
}
