//! The policies that ship in the binary: ordinary components, built from `example-policies/`.

macro_rules! builtins {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../../example-policies/", $name, "/policy.wasm")))),+]
    };
}

/// A `const` would be copied into every crate that lists the names.
static BUILTINS: &[(&str, &[u8])] = builtins![
    "forecast",
    "formula",
    "hpa",
    "inference",
    "knative",
    "node-mix",
    "ray-serve",
    "steps"
];

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().map(|(name, _)| *name)
}

pub fn get(name: &str) -> Option<&'static [u8]> {
    BUILTINS.iter().find(|(known, _)| *known == name).map(|(_, wasm)| *wasm)
}
