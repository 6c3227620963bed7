// Package hook lets trimtabtest reach what package trimtab does not export. That package sets the
// functions; their arguments are untyped because this one cannot import it.
package hook

var (
	// Check reads and validates the settings of a trimtab.Policy.
	Check func(policy any, settings string) error

	// Decide calls a trimtab.Policy on a *trimtab.Context whose queries go to the given host, and
	// returns its trimtab.Decision and the state to keep.
	Decide func(policy, context, host any, settings string, state []byte) (any, []byte, error)
)
