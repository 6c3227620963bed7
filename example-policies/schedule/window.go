package main

// A wall time here is what a clock on the wall shows, held as if it were UTC. time.Date cannot
// place one: for a time that is skipped or repeated, it does not say which answer it gives.

import (
	"sort"
	"time"
)

const day = 24 * time.Hour

// covers reports whether the window is open at some time from now to now+lead.
func (w *Window) covers(now time.Time, lead time.Duration, zone *time.Location) bool {
	today := now.Add(offset(now, zone)).Truncate(day)
	for days := -2; days <= 2; days++ {
		midnight := today.Add(time.Duration(days) * day)
		if !w.opensOn[midnight.Weekday()] {
			continue
		}
		opens := firstReaches(midnight.Add(w.opens), zone)
		if opens.After(now.Add(lead)) {
			break
		}
		closes := lastReaches(midnight.Add(w.closes), zone)
		if !closes.After(opens) {
			// The clocks skipped all of it. The work that it is for still has to be done.
			closes = opens.Add(w.closes - w.opens)
		}
		if now.Before(closes) {
			return true
		}
	}
	return false
}

// firstReaches returns the first time at which the clocks come to a wall time, or jump over it.
func firstReaches(wall time.Time, zone *time.Location) time.Time {
	early, late, change := around(wall, zone)
	switch {
	case early.Before(change):
		return early
	case late.After(change):
		return late
	default:
		return change
	}
}

// lastReaches returns the last such time. Being set back to a wall time is not coming to it.
func lastReaches(wall time.Time, zone *time.Location) time.Time {
	early, late, change := around(wall, zone)
	switch {
	case late.After(change):
		return late
	case early.Before(change):
		return early
	default:
		return change
	}
}

// around places a wall time by the offsets before and after a change of the clocks near it, and
// returns the time of that change. If there is none, all three are the same.
func around(wall time.Time, zone *time.Location) (early, late, change time.Time) {
	start := wall.Add(-day)
	before, after := offset(start, zone), offset(wall.Add(day), zone)
	early, late = wall.Add(-before), wall.Add(-after)
	if before == after {
		return early, early, early
	}
	second := func(i int) time.Time { return start.Add(time.Duration(i) * time.Second) }
	changed := func(i int) bool { return offset(second(i), zone) != before }
	return early, late, second(sort.Search(int(2*day/time.Second), changed))
}

func offset(at time.Time, zone *time.Location) time.Duration {
	_, seconds := at.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}
