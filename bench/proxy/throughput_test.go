package main

import "testing"

func TestRefusalsAreNoThroughput(t *testing.T) {
	rate, errors, err := readWrk(`  2000 requests in 2.00s, 1.00MB read
  Socket errors: connect 0, read 3, write 0, timeout 4
  Non-2xx or 3xx responses: 500
Requests/sec:   1000.00`)
	if rate != 750 || errors != 507 || err != nil {
		t.Errorf("got %v/s, %v errors, %v", rate, errors, err)
	}
	if _, _, err := readWrk("unable to connect"); err == nil {
		t.Error("a report without requests passed")
	}
}
