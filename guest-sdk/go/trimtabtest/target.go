package trimtabtest

import (
	"math"
	"slices"
	"time"

	"trimtab"
)

// Target is a target of a [Scaler]. It starts with 1 ready replica, bounds of 0 and 1,000, and no
// metrics. What is set stays set from tick to tick, and the methods can be chained.
type Target struct {
	world      *world
	seen       trimtab.Target
	metrics    []*metric
	history    []trimtab.ScaleEvent
	replicas   []trimtab.Replica
	containers []trimtab.Container
	offer      trimtab.Offer
	verdict    *trimtab.Verdict
}

type metric struct {
	name     string
	value    float64 // not finite while it is missing
	samples  []trimtab.Sample
	readings []trimtab.Reading
}

func newTarget(name string, in *world) *Target {
	return &Target{world: in, seen: trimtab.Target{Name: name, Desired: 1, Current: 1, Ready: 1, Max: 1000}}
}

// Replicas sets the desired, current and ready counts alike, leaving the history as it is.
func (t *Target) Replicas(count int) *Target { return t.Desired(count).Current(count).Ready(count) }

// Desired sets the desired count alone.
func (t *Target) Desired(count int) *Target {
	t.seen.Desired = count
	return t
}

// Current sets the current count alone.
func (t *Target) Current(count int) *Target {
	t.seen.Current = count
	return t
}

// Ready sets the ready count alone.
func (t *Target) Ready(count int) *Target {
	t.seen.Ready = count
	return t
}

// Bounds sets Min and Max.
func (t *Target) Bounds(least, most int) *Target {
	if least > most {
		panic("min is above max")
	}
	t.seen.Min, t.seen.Max = least, most
	return t
}

// Metric gives a metric this value from now on. One that is not finite is missing.
func (t *Target) Metric(name string, value float64) *Target {
	t.configure(name).value = value
	return t
}

// MissingMetric makes a metric configured, but without a value.
func (t *Target) MissingMetric(name string) *Target { return t.Metric(name, math.NaN()) }

// Series adds past values to a metric's series, oldest first and step apart; the last is one step
// old.
func (t *Target) Series(name string, step time.Duration, values ...float64) *Target {
	metric := t.configure(name)
	for i, value := range values {
		metric.record(t.world.now.Add(-step*time.Duration(len(values)-i)), value)
	}
	return t
}

// Reading adds one replica's value of a metric, as of now if At is zero. It does not go stale.
func (t *Target) Reading(name string, reading trimtab.Reading) *Target {
	if reading.At.IsZero() {
		reading.At = t.world.now
	}
	metric := t.configure(name)
	metric.readings = insertByTime(metric.readings, reading, func(r trimtab.Reading) time.Time { return r.At })
	return t
}

// Scaled records that the policy changed the count some time ago. See [Target.Event].
func (t *Target) Scaled(ago time.Duration, before, after int) *Target {
	return t.Event(trimtab.ScaleEvent{At: t.world.now.Add(-ago), Before: before, After: after, Cause: trimtab.CausePolicy})
}

// Event adds to the history and the last-scale times, leaving the counts as they are.
func (t *Target) Event(event trimtab.ScaleEvent) *Target {
	if event.IsUp() && event.At.After(t.seen.LastScaleUp) {
		t.seen.LastScaleUp = event.At
	}
	if event.IsDown() && event.At.After(t.seen.LastScaleDown) {
		t.seen.LastScaleDown = event.At
	}
	t.history = insertByTime(t.history, event, func(e trimtab.ScaleEvent) time.Time { return e.At })
	return t
}

// Replica lists a replica, in place of any with its ID, leaving the counts as they are.
// Without a Phase, it is running.
func (t *Target) Replica(replica trimtab.Replica) *Target {
	if replica.Phase == "" {
		replica.Phase = trimtab.PhaseRunning
	}
	if i := slices.IndexFunc(t.replicas, hasID(replica.ID)); i >= 0 {
		t.replicas[i] = replica
	} else {
		t.replicas = append(t.replicas, replica)
	}
	return t
}

// Container lists a container.
func (t *Target) Container(container trimtab.Container) *Target {
	t.containers = append(t.containers, container)
	return t
}

// NextReplica sets what one more replica would bring and cost.
func (t *Target) NextReplica(offer trimtab.Offer) *Target {
	t.offer = offer
	return t
}

// LastVerdict sets the verdict on the last proposal.
func (t *Target) LastVerdict(verdict trimtab.Verdict) *Target {
	t.verdict = &verdict
	return t
}

func (t *Target) snapshot() *trimtab.Target {
	seen := t.seen
	for _, metric := range t.metrics {
		listed := trimtab.Metric{Name: metric.name}
		if isFinite(metric.value) {
			listed.Latest = &trimtab.Sample{At: t.world.now, Value: metric.value}
		}
		seen.Metrics = append(seen.Metrics, listed)
	}
	return &seen
}

func (t *Target) find(name string) *metric {
	for _, metric := range t.metrics {
		if metric.name == name {
			return metric
		}
	}
	return nil
}

func (t *Target) configure(name string) *metric {
	if t.find(name) == nil {
		t.metrics = append(t.metrics, &metric{name: name, value: math.NaN()})
	}
	return t.find(name)
}

func (m *metric) record(at time.Time, value float64) {
	if isFinite(value) {
		m.samples = insertByTime(m.samples, trimtab.Sample{At: at, Value: value}, func(s trimtab.Sample) time.Time { return s.At })
	}
}

func (t *Target) recordMetrics() {
	for _, metric := range t.metrics {
		metric.record(t.world.now, metric.value)
	}
}

func (t *Target) allowed(proposal trimtab.Proposal) int {
	return int(min(max(math.Ceil(proposal.Replicas), float64(t.seen.Min)), float64(t.seen.Max)))
}

func (t *Target) carryOut(proposal trimtab.Proposal) {
	now, before, after := t.world.now, t.seen.Desired, t.allowed(proposal)
	verdict := trimtab.Verdict{At: now, Proposed: proposal.Replicas, Allowed: after}
	if asked := math.Ceil(proposal.Replicas); asked > float64(after) {
		verdict.Rules = []string{"max"}
	} else if asked < float64(after) {
		verdict.Rules = []string{"min"}
	}
	t.LastVerdict(verdict)
	if after == before {
		return
	}
	for _, id := range proposal.Remove[:min(max(before-after, 0), len(proposal.Remove))] {
		t.replicas = slices.DeleteFunc(t.replicas, hasID(id))
		t.containers = slices.DeleteFunc(t.containers, func(c trimtab.Container) bool { return c.Replica == id })
		for _, metric := range t.metrics {
			metric.readings = slices.DeleteFunc(metric.readings, func(r trimtab.Reading) bool { return r.Replica == id })
		}
	}
	t.Replicas(after).Event(trimtab.ScaleEvent{
		At: now, Before: before, After: after, Cause: trimtab.CausePolicy, Reason: proposal.Reason, Settled: now,
	})
}

func hasID(id string) func(trimtab.Replica) bool {
	return func(replica trimtab.Replica) bool { return replica.ID == id }
}

// insertByTime keeps a list oldest first.
func insertByTime[T any](list []T, item T, at func(T) time.Time) []T {
	i := len(list)
	for i > 0 && at(list[i-1]).After(at(item)) {
		i--
	}
	return slices.Insert(list, i, item)
}
