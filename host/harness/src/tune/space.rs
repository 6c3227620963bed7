//! All the settings that a search may try.

use trimtab_core::spec::Settings;

use super::Dimension;

pub const MAX_DIMENSIONS: usize = 32;

/// A place in it has a number from 0 to 1 for each dimension.
#[derive(Clone, Debug)]
pub struct Space {
    base: Settings,
    dimensions: Vec<Dimension>,
}

impl Space {
    /// `base` has the settings that stay as they are, and the values to start from.
    pub fn new(base: Settings, dimensions: Vec<Dimension>) -> Result<Self, String> {
        if !(1..=MAX_DIMENSIONS).contains(&dimensions.len()) {
            return Err(format!("1 to {MAX_DIMENSIONS} settings can be searched at once"));
        }
        let mut settings = base.clone();
        for (index, dimension) in dimensions.iter().enumerate() {
            let key = &dimension.key;
            if let Some(other) = dimensions[..index].iter().find(|it| it.key.overlaps(key)) {
                return Err(format!("`{}` and `{key}` are the same setting", other.key));
            }
            key.set(&mut settings, dimension.at(0.0)).map_err(|why| format!("{key}: {why}"))?;
        }
        Ok(Self { base, dimensions })
    }

    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// The base's own values, and the middle where it has none.
    pub(super) fn start(&self) -> Vec<f64> {
        let place = |it: &Dimension| it.place_of(it.key.get(&self.base)?);
        self.dimensions.iter().map(|dimension| place(dimension).unwrap_or(0.5)).collect()
    }

    pub(super) fn at(&self, place: &[f64]) -> Settings {
        let mut settings = self.base.clone();
        for (dimension, place) in self.dimensions.iter().zip(place) {
            let set = dimension.key.set(&mut settings, dimension.at(*place));
            set.expect("every key was set once when the space was made, and none overlap");
        }
        settings
    }
}
