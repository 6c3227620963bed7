//! What learning a linear model one example at a time needs.

use super::pack::{Packed, Visitor};

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Moves a running mean by `share` of the way to `value`.
pub fn blend(mean: &mut f64, value: f64, share: f64) {
    *mean += (value - *mean) * share;
}

/// The share that `elapsed` has in a mean over `memory`.
pub fn share(elapsed: f64, memory: f64) -> f64 {
    if elapsed > 0.0 { elapsed / (elapsed + memory) } else { 0.0 }
}

/// The running mean of the product of each pair of inputs. Only the lower triangle is used.
pub struct Moments<const N: usize>([[f64; N]; N]);

impl<const N: usize> Default for Moments<N> {
    fn default() -> Self {
        Self([[0.0; N]; N])
    }
}

impl<const N: usize> Packed for Moments<N> {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        for (index, row) in self.0.iter_mut().enumerate() {
            visitor.singles(&mut row[..=index]);
        }
    }
}

impl<const N: usize> Moments<N> {
    pub fn add(&mut self, inputs: &[f64; N], weight: f64, share: f64) {
        for (index, row) in self.0.iter_mut().enumerate() {
            let weighted = weight * inputs[index];
            for (moment, other) in row[..=index].iter_mut().zip(inputs) {
                blend(moment, weighted * other, share);
            }
        }
    }

    /// Solves `(moments + ridge) x = right` by Cholesky's method. The ridge grows with each input's
    /// own moment, so that rounding cannot make the matrix singular.
    pub fn solve(&self, ridge: f64, right: &[f64; N]) -> [f64; N] {
        let (mut lower, mut x) = (self.0, *right);
        for i in 0..N {
            let (above, row) = lower.split_at_mut(i);
            let row = &mut row[0];
            for (j, other) in above.iter().enumerate() {
                row[j] = (row[j] - dot(&row[..j], other)) / other[j];
            }
            let least = ridge + 1e-4 * row[i];
            row[i] = (least + (row[i] - dot(&row[..i], row)).max(0.0)).sqrt();
            x[i] = (x[i] - dot(&row[..i], &x)) / row[i];
        }
        for i in (0..N).rev() {
            let known: f64 = (i + 1..N).map(|k| lower[k][i] * x[k]).sum();
            x[i] = (x[i] - known) / lower[i][i];
        }
        x
    }
}
