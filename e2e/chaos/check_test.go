package main

import (
	"slices"
	"testing"
)

func TestEachAnomalyIsFoundAndASoundHistoryHasNone(t *testing.T) {
	a, b, c := record{0, 0, 1}, record{0, 1, 2}, record{0, 2, 3}
	list := func(records ...record) []record { return records }
	send := func(records ...record) operation { return operation{Outcome: succeeded, Sent: records} }
	poll := func(records ...record) operation { return operation{Process: 1, Outcome: succeeded, Polled: records} }
	transaction := func(process int, ended outcome, polled, sent []record) operation {
		return operation{Process: process, Outcome: ended, Transactional: true, Polled: polled, Sent: sent}
	}
	rewound := operation{Process: 1, Outcome: succeeded, Repositioned: true, Polled: list(a)}
	for want, history := range map[string]struct {
		operations []operation
		final      []record
	}{
		"":                     {[]operation{send(a), transaction(2, failed, nil, list(b)), send(c), poll(a, c), rewound}, list(a, c)},
		"inconsistent-offsets": {[]operation{send(a), send(record{0, 0, 2})}, list(a)},
		"duplicate":            {[]operation{send(a)}, list(a, record{0, 1, 1})},
		"lost-write":           {[]operation{send(a, b)}, list(b)},
		"unseen":               {[]operation{send(a, b)}, list(a)},
		"torn-transaction":     {[]operation{transaction(2, unknown, nil, list(a, b))}, list(b)},
		"unwritten-read":       {nil, list(a)},
		"precommitted-read":    {[]operation{transaction(2, succeeded, list(a), list(a))}, list(a)},
		"G1a":                  {[]operation{transaction(2, failed, nil, list(a)), poll(a)}, nil},
		"G1c":                  {[]operation{transaction(2, succeeded, list(b), list(a)), transaction(3, succeeded, list(a), list(b))}, list(a, b)},
		"poll-skip":            {[]operation{send(a, b, c), poll(a), poll(c)}, list(a, b, c)},
		"nonmonotonic-poll":    {[]operation{send(a, b), poll(a, b), poll(b)}, list(a, b)},
		"nonmonotonic-send":    {[]operation{send(b), send(a)}, list(a, b)},
	} {
		found := check(history.operations, history.final)
		if want == "" && len(found) > 0 || want != "" && !slices.ContainsFunc(found, func(it anomaly) bool { return it.kind == want }) {
			t.Errorf("wanted %q, found %v", want, found)
		}
	}
}
