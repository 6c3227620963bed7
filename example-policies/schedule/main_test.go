package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"trimtab/trimtabtest"
)

// The oracle walks through the minutes and reads the clock. These zones change at midnight, by
// half an hour, by two hours, and by a whole day.
func TestWindowsAgreeWithWatchingTheClock(t *testing.T) {
	changes := map[string][]string{
		"America/New_York":    {"2026-03-08", "2026-11-01", "2040-12-31"},
		"America/Santiago":    {"2026-04-05", "2026-09-06"},
		"Australia/Lord_Howe": {"2026-04-05", "2026-10-04"},
		"Antarctica/Troll":    {"2026-03-29", "2026-10-25"},
		"Pacific/Apia":        {"2011-12-30"},
	}
	clocks := []string{"00:00", "00:30", "01:00", "01:45", "02:00", "02:15", "03:00", "23:30"}
	for name, dates := range changes {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, date := range dates {
			midnight, err := time.Parse(time.DateOnly, date)
			if err != nil {
				t.Fatal(err)
			}
			for _, from := range clocks {
				for _, to := range clocks {
					compare(t, from, to, midnight, zone)
					compare(t, from, to, midnight.Add(-day), zone)
				}
			}
		}
	}
}

func compare(t *testing.T, from, to string, midnight time.Time, zone *time.Location) {
	t.Helper()
	window := Window{Days: []string{midnight.Weekday().String()}, From: from, To: to, Replicas: new(1)}
	if err := window.validate(); err != nil {
		t.Fatal(err)
	}
	const step = 15 * time.Minute
	start, end := midnight.Add(-day), midnight.Add(3*day)
	var opens, closes time.Time
	for at := start; at.Before(end); at = at.Add(step) {
		shown := at.Add(offset(at, zone)).Sub(midnight)
		if shown >= window.opens && opens.IsZero() {
			opens = at
		}
		if shown < window.closes {
			closes = at.Add(step)
		}
	}
	if !closes.After(opens) {
		closes = opens.Add(window.closes - window.opens)
	}
	for at := start; at.Before(end); at = at.Add(step) {
		if want := !at.Before(opens) && at.Before(closes); window.covers(at, 0, zone) != want {
			t.Fatalf("%s-%s on %s: open should be %t at %s", from, to, window.Days, want, at.In(zone))
		}
	}
}

func TestLoadThatFitsExactlyNeedsNoMore(t *testing.T) {
	scaler := trimtabtest.New(t, policy, `{"time_zone": "UTC", "metric": "cpu", "per_replica": 0.3,
		"windows": [{"days": ["Fri-monday"], "from": "0:00", "to": "24:00", "replicas": 9}]}`)
	scaler.Target("web").Metric("cpu", 2.1)
	for _, want := range []int{9, 7, 7, 7, 9, 9, 9} {
		if got := scaler.Tick().Replicas("web"); got != want {
			t.Errorf("%s: got %d, want %d", scaler.Now().Weekday(), got, want)
		}
		scaler.Advance(day)
	}
}

func TestBadWindowsAreRefusedByName(t *testing.T) {
	for window, want := range map[string]string{
		`"from": "08:00", "to": "18:00"`:                                 "windows[0].replicas",
		`"from": "08:00", "to": "25:00", "replicas": 1`:                  "windows[0].to",
		`"from": "24:00", "to": "06:00", "replicas": 1`:                  "windows[0].from",
		`"from": "08:00", "to": "18:00", "replicas": 1, "days": []`:      "windows[0].days",
		`"from": "08:00", "to": "18:00", "replicas": 1, "days": ["mo-"]`: `found "mo-"`,
		`"from": "08:00", "to": "18:00", "replicas": 1.5`:                "windows.replicas: expected a whole number",
	} {
		err := trimtabtest.Check(policy, fmt.Sprintf(`{"time_zone": "UTC", "windows": [{%s}]}`, window))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", window, err, want)
		}
	}
}
