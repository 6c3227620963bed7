//! Values shared by name for as long as someone holds them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub struct InUse<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T> Default for InUse<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> InUse<T> {
    pub fn holds(&self, name: &str) -> bool {
        self.0.lock().get(name).is_some_and(|value| value.strong_count() > 0)
    }

    pub fn get_or_make(&self, name: &str, make: impl FnOnce() -> T) -> Arc<T> {
        let mut values = self.0.lock();
        if let Some(value) = values.get(name).and_then(Weak::upgrade) {
            return value;
        }
        // Sweeping only before the map would grow keeps an insertion cheap on average.
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
            let live = values.len();
            values.reserve(live);
        }
        let value = Arc::new(make());
        values.insert(name.into(), Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_nobody_holds_is_forgotten() {
        let shared = InUse::default();
        let _held = shared.get_or_make("held", || 1);
        for number in 0..1000 {
            shared.get_or_make(&number.to_string(), || 0);
        }
        assert_eq!(*shared.get_or_make("held", || 2), 1);
        assert!(shared.0.lock().len() < 20);
    }
}
