module conformance

go 1.26

require trimtab v0.0.0

// `trimtab build` unpacks the SDK here.
replace trimtab => ./.trimtab/go
