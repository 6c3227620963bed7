package main

import (
	"testing"

	"trimtab/trimtabtest"
)

func TestItGrowsAndThenCoolsDown(t *testing.T) {
	scaler := trimtabtest.New(t, policy, `{"goal": 10}`)
	scaler.Target("web").Metric("ongoing_requests", 45)
	if got := scaler.Tick().Replicas("web"); got != 5 {
		t.Errorf("got %d replicas, want 5", got)
	}

	scaler.Target("web").Metric("ongoing_requests", 10)
	if got := scaler.Tick().Reason("web"); got != "cooling down" {
		t.Errorf("got the reason %q, want a cooldown", got)
	}
}
