package trimtab

import "time"

// Cause says who changed a count. A newer host may have more.
type Cause string

// The causes known to this SDK.
const (
	CausePolicy   Cause = "policy"   // the scaler's policy
	CauseFallback Cause = "fallback" // its fallback policy, after a fault
	CauseOperator Cause = "operator" // an operator, through the controller
	CauseOutside  Cause = "outside"  // someone else, on the platform
	CauseRecovery Cause = "recovery" // the controller, taking back a change that did not work
)

// Phase says where a replica is in its life. A newer host may have more.
type Phase string

// The phases known to this SDK.
const (
	PhasePending  Phase = "pending"  // not started yet
	PhaseRunning  Phase = "running"  // started, whether ready or not
	PhaseStopping Phase = "stopping" // being deleted or drained
	PhaseFailed   Phase = "failed"   // ended by an error
)

// Stat says how the samples in one bucket of a series become one value.
type Stat string

// The statistics of a series.
const (
	Mean Stat = "mean"
	Max  Stat = "max"
)

// Metric is a configured metric.
type Metric struct {
	Name string
	// Latest is after the configured window and aggregation. It is nil when the source failed, or
	// its value was empty, stale or not finite.
	Latest *Sample
}

// Sample is a metric's value at one time.
type Sample struct {
	At    time.Time // in a series, the start of its bucket
	Value float64   // always finite
}

// ScaleEvent is a change of a target's desired count.
type ScaleEvent struct {
	At            time.Time
	Before, After int
	Cause         Cause
	Reason        string
	Settled       time.Time // when Ready reached After; zero until then
}

// IsUp reports whether the count rose.
func (e ScaleEvent) IsUp() bool { return e.After > e.Before }

// IsDown reports whether the count fell.
func (e ScaleEvent) IsDown() bool { return e.After < e.Before }

// Quantity is an amount of "cpu" (cores), "memory" (bytes), "nvidia.com/gpu" and so on. It is the
// float nearest to the exact amount: round to billionths before comparing.
type Quantity struct {
	Name   string
	Amount float64
}

// Resources are in the host's order. A map's order would differ from call to call.
type Resources []Quantity

// Get returns the amount of one resource, and false if it is not listed.
func (r Resources) Get(name string) (float64, bool) {
	for _, quantity := range r {
		if quantity.Name == name {
			return quantity.Amount, true
		}
	}
	return 0, false
}

// Replica is one pod, Serve replica or node.
type Replica struct {
	ID           string // what [Proposal.Removing] names it by
	Phase        Phase
	Ready        bool
	Started      time.Time // zero if unknown
	ReadyChanged time.Time // zero if it has never reported readiness
	IdleSince    time.Time // zero while it is busy, or when the platform cannot tell
	Protected    bool      // the host would refuse to remove it, busy or not
	Capacity     Resources // a pod's requests, a node's allocatable resources
	Allocated    Resources // what work placed on it has asked for
}

// Container is a long-running container of a replica.
type Container struct {
	Replica  string // the replica's ID
	Name     string
	Requests Resources
}

// Reading is one replica's value of a metric.
type Reading struct {
	Replica   string        // the replica's ID
	Container string        // empty for the whole replica
	At        time.Time     // the end of Window
	Window    time.Duration // how long it was measured over
	Value     float64
}

// Offer is what one more replica would bring and cost.
type Offer struct {
	Capacity         Resources      // less what every such replica runs anyway, such as DaemonSets
	PricePerHour     *float64       // nil if unknown
	StartUp          *time.Duration // how long it takes to become ready; nil if unknown
	UnavailableUntil time.Time      // after a failed launch, growth is refused until then; else zero
}

// Demand is work that fits nowhere yet.
type Demand struct {
	Needs   Resources // what each piece needs
	Count   int       // how many like pieces there are
	Targets []string  // those that its selectors, affinity, tolerations and volumes allow
	Gang    string    // demands of one gang start together or not at all; empty for none
	Spread  bool      // at most one on a replica
	Since   time.Time // when it began to wait
}

// Verdict is what the host made of a proposal.
type Verdict struct {
	At       time.Time
	Proposed float64
	Allowed  int
	Rules    []string // what changed or stopped it: "max", "cooldown", "malformed" and so on
}
