package main

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"trimtab"
)

const maxWindows = 200

// Settings are described in README.md.
type Settings struct {
	TimeZone   string          `json:"time_zone"`
	Windows    []Window        `json:"windows"`
	Lead       trimtab.Seconds `json:"lead_s"`
	Metric     string          `json:"metric"`
	PerReplica float64         `json:"per_replica"`

	zone *time.Location
}

// Window is a floor that holds between two times on the wall clock.
type Window struct {
	Name     string   `json:"name"`
	Days     []string `json:"days"`
	From     string   `json:"from"`
	To       string   `json:"to"`
	Replicas *int     `json:"replicas"`

	opensOn [7]bool
	// From the midnight of the day on which it opens.
	opens, closes time.Duration
}

// validate also fills in the unexported fields.
func (s *Settings) validate() (err error) {
	s.zone, err = time.LoadLocation(s.TimeZone)
	switch {
	// Go reads "" and "Local" as UTC here, which is unlikely to be what was meant.
	case err != nil || s.TimeZone == "" || s.TimeZone == "Local":
		return fmt.Errorf("time_zone: expected a name such as Europe/Berlin or UTC, found %q", s.TimeZone)
	case len(s.Windows) == 0 || len(s.Windows) > maxWindows:
		return fmt.Errorf("windows: give from 1 to %d", maxWindows)
	case s.Lead.Duration() > day:
		return errors.New("lead_s: must be at most 86400")
	case s.Metric != "" && s.PerReplica <= 0:
		return errors.New("per_replica: must be above 0 when metric is set")
	case s.Metric == "" && s.PerReplica != 0:
		return errors.New("metric: must be set when per_replica is")
	}
	for i := range s.Windows {
		if err := s.Windows[i].validate(); err != nil {
			return fmt.Errorf("windows[%d].%w", i, err)
		}
	}
	return nil
}

func (w *Window) validate() (err error) {
	if w.Replicas == nil || *w.Replicas < 0 || *w.Replicas > math.MaxInt32 {
		return errors.New("replicas: give a count from 0 to 2147483647")
	}
	if w.opens, err = parseClock(w.From); err != nil {
		return fmt.Errorf("from: %w", err)
	}
	if w.closes, err = parseClock(w.To); err != nil {
		return fmt.Errorf("to: %w", err)
	}
	if w.opens == day {
		return errors.New("from: write 00:00, on the next day")
	}
	if w.closes <= w.opens {
		w.closes += day
	}
	if w.opensOn, err = parseDays(w.Days); err != nil {
		return fmt.Errorf("days: %w", err)
	}
	if w.Name == "" {
		w.Name = w.From + "-" + w.To
	}
	return nil
}

func parseClock(text string) (time.Duration, error) {
	if text == "24:00" {
		return day, nil
	}
	clock, err := time.Parse("15:04", text)
	if err != nil {
		return 0, fmt.Errorf("expected a time from 00:00 to 24:00, found %q", text)
	}
	return time.Duration(clock.Hour())*time.Hour + time.Duration(clock.Minute())*time.Minute, nil
}

// parseDays reads days and ranges of days, which may wrap, as fri-mon does.
func parseDays(ranges []string) (days [7]bool, err error) {
	if ranges == nil {
		ranges = []string{"mon-sun"}
	} else if len(ranges) == 0 {
		return days, errors.New("name a day, or leave it out for every day")
	}
	for _, text := range ranges {
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return days, fmt.Errorf("expected a day or a range such as sat or mon-fri, found %q", text)
		}
		for i := range (last-first+7)%7 + 1 {
			days[(first+i)%7] = true
		}
	}
	return days, nil
}

// weekday returns -1 for what is not a day's name or its first three letters.
func weekday(text string) int {
	text = strings.TrimSpace(text)
	for i := range 7 {
		if name := time.Weekday(i).String(); strings.EqualFold(text, name) || strings.EqualFold(text, name[:3]) {
			return i
		}
	}
	return -1
}
